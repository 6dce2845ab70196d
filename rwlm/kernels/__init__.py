"""Everything that Numba compiles. The compile cache is keyed on this folder's sources."""

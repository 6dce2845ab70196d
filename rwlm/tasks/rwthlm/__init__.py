"""rwthlm's conventions, over rwlm's own trainer, scorer and lattice search."""

"""Word lattices: HTK SLF, its PocketSphinx dialect, and Kaldi's text archives."""

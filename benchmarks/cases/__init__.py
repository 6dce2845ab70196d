"""Each module has `rows() -> Iterator[Row]`, and is found by its name."""

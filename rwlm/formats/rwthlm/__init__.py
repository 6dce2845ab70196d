"""rwthlm's files: vocabularies, and networks whose architecture is in their name."""

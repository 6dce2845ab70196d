"""The jobs that users run a model for."""

"""Language models, all behind the `LanguageModel` protocol."""

"""The `Model` class, its storage format and the built-in weights."""

"""Indexing a directory of photographs, and searching the index."""

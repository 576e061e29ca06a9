"""Readers for tables, benchmark protocols and training datasets."""

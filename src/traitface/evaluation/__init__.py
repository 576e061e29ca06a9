"""Evaluation protocols for verification and attributes."""

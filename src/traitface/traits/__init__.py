"""Attributes and similes, and the classifiers that score them."""

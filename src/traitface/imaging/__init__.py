"""Bytes to upright RGB pixels, within limits."""

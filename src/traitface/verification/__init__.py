"""Verifiers, score calibration, comparison results and metrics."""

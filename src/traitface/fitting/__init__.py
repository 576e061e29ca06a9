"""Fitting classifiers, verifiers and calibrations with scikit-learn, without PyTorch."""

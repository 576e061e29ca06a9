"""Training the networks with PyTorch. Requires the `train` extra."""

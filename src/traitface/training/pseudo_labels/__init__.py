"""Labels for all 65 attributes: from public data sets, from the pixels, and from a model."""

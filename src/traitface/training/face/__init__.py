"""Training the face network of the `default` model by distillation."""

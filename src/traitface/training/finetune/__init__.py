"""Fine-tuning the face network of `default-v1` on damaged faces, which a CPU can do in hours."""

"""Human annotation: attribute labeling and the face verification study."""

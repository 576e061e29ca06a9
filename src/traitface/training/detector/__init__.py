"""Training the face detector. Needs the extra `train`."""

"""Face alignment, crops, regions, pose and image quality."""

"""The people of an index: clustering, names, corrections and XMP face regions."""

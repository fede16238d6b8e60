"""A Classifier as files that need no run."""

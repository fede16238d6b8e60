"""The Classifier, its spec, and how its scores are read."""

"""Get a Classifier by gradient descent."""

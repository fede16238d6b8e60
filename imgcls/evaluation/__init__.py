"""Score a Classifier on a Split."""

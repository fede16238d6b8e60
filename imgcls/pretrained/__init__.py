"""Get a Classifier by import: from the files of timm and Transformers, or from an export."""

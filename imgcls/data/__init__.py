"""Sources, splits, decoding and the order of examples. Nothing here imports JAX."""

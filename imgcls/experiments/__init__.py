"""The verbs. They import JAX only once the config and the data have passed their checks."""

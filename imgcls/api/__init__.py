"""A file for each verb. JAX is imported only once the config and the data have passed their checks."""

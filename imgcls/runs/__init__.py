"""The folders of runs and sweeps, their provenance, and opening a MODEL."""

"""Tabulate and plot finished runs."""

"""Gather the checks' results, and write the page."""

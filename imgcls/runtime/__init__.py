"""Devices, processes, signals, compilation, files, progress, and users' own code."""

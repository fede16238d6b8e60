"""The report: its findings, its figures, and the one HTML file that holds them."""

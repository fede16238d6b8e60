"""What is shown to people: descriptions of data, and pictures."""

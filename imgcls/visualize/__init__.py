"""What is shown to people: tables, contact sheets and heat maps."""

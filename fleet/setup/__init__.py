"""Making a home, and adding, updating and removing its agents."""

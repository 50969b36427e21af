"""`fleet doctor`: find out whether a home can run on this machine."""

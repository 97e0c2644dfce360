"""The algorithms that turn experience into a better policy."""

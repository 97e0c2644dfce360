"""The algorithms, one to a file, the parts that they share, and their registry."""

"""Layers, action heads and space codecs: pure functions, in NumPy or JAX."""

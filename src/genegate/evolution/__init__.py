"""Evolutionary operators on vectors and scores. Knows no environment."""

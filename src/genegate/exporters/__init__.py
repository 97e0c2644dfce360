"""Policies in forms that run without genegate."""

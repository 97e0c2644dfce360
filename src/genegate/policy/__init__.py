"""A trained policy: acting with it, and its file."""

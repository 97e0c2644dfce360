"""Loading environments, and playing a given policy in them."""

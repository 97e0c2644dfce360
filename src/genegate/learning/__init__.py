"""The interfaces that algorithms implement, and the keeper of the best policy."""

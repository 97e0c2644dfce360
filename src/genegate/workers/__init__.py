"""Start, call and stop objects that live in this process or in others. Knows no RL."""

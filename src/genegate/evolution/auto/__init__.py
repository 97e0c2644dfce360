"""The methods that `auto` chains, and the plan that chooses among them."""

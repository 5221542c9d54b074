"""A sandbox's only way out. It holds the key, guards the budget, and records each request."""

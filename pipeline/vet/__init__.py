"""Vetting: doubts about a proven candidate, found by reading and then, where they can be, proven by running."""

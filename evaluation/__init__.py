"""Agents, their attempts, and the report on them."""

"""Prompts and the templates that make them."""

"""The review bench: pages over `curation/review.py`, rendered on the server."""

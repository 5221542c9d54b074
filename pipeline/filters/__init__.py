"""What the filters read: who wrote a change, its lines, and which of them are generated or assert."""

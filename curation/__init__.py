"""The mining run, review, freezing and export: the pipeline joined to the database."""

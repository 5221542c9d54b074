"""The steps from a pull request to a verdict. They know no database, so they run anywhere."""

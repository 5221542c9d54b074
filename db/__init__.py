"""The SQLite file: tables, format versions and queries."""

"""Data sets: tables and nested records, of which the user chooses columns."""

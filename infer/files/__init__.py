"""Between files and lines of text."""

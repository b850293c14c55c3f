"""Formats that are zip files: Word, PowerPoint, Excel and EPUB."""

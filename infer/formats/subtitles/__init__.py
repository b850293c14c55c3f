"""Subtitles: texts that are each shown for a time."""

"""Updating a translated document block by block, so that corrections to it are kept."""

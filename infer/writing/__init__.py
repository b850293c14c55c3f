"""Facts about written language: codes, scripts, punctuation, and where sentences end."""

"""Plain text, in which a line is translated as a line."""

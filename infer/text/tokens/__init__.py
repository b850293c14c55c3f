"""Between plain text and the token ids of a network."""

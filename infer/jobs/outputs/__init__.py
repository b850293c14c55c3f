"""Outputs: what state each is in, what a run does about that, and how it is written."""

"""Weights to a bundle."""

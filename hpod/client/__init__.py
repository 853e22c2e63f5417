"""Submitting and controlling experiments."""

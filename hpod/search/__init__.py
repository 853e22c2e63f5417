"""Searchers and schedulers."""

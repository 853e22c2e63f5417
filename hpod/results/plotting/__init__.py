"""Figures of an experiment, through matplotlib."""

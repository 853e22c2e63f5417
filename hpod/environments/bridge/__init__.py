"""This folder is on the PYTHONPATH of trials that have an environment of their own."""

"""Checkpoints inside a trial's process: when they are taken, what they hold, and how they are restored."""

"""The chaos test: real experiments under random faults, and a checker of what is left."""

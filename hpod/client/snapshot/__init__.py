"""The code snapshot that an experiment takes to its workers."""

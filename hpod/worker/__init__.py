"""The supervisor, which runs a machine's workers."""

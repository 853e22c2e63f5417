"""Discovery of a machine's devices, device groups and placement."""

"""The driver's decisions, without I/O or a clock."""

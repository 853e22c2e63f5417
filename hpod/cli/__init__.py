"""The hpod command."""

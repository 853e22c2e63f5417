"""The simulator, and contract suites for plug-ins."""

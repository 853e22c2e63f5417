"""The one process per experiment that observes, decides, commits and publishes."""

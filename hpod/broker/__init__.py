"""The managed MongoDB, its credentials, and the service that keeps it and the drivers running."""

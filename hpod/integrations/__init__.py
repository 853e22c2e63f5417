"""Other libraries and services. Each module imports its own library, so none is loaded from here."""

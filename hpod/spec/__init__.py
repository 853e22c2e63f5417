"""The experiment file, its priors and its expressions."""

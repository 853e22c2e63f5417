"""The Gaussian-process searcher."""

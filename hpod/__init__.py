"""Distributed hyperparameter optimisation.

The names below, `hpod.testing` and `hpod.torch` are the public interface. They load at first use, so
that `import hpod` in a training script costs nothing.
"""

__version__ = "0.1.0"

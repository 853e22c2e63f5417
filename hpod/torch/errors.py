"""The errors of the building blocks."""

from hpod.model.errors import HpodError, InputError


class UnknownValueError(InputError):
    """A value was given under a name that the block does not have."""


class MissingValueError(InputError):
    """`init` lacks a hyperparameter, or the parameters, optimizer or model to work on."""


class NotInitializedError(HpodError, RuntimeError):
    """A block was used before its `init`."""

"""Each check is a function of a `Case` that yields what it finds amiss."""

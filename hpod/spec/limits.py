"""How large an experiment file may be. Each limit is far above real use."""

MAX_FILE_BYTES = 1024**2
MAX_NESTING = 32  # of a file, a prior or an expression
MAX_VALUES = 200_000  # in one file, with its aliases expanded
MAX_EXPANDED_CHARACTERS = 4 * 1024**2  # of text in one file, with its aliases expanded
MAX_PARAMETERS = 1000
MAX_EXPRESSION_CHARACTERS = 10_000
MAX_TRIALS = 10**9
MAX_INTEGER = 2**63 - 1  # what the broker can store
MAX_NAME_BYTES = 200
MAX_COUNTING_STEPS = 200_000  # conditions judged while counting a space's points

"""What the client that pickles a function and the process that loads it agree on."""

import sys

#: The module of a snapshot that holds what was pickled.
PICKLED = "_hpod_pickled"
#: The version that this process's pickles need.
PYTHON = "{}.{}".format(*sys.version_info)

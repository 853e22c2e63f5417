"""What the client that pickles a function and the process that loads it agree on."""

import sys

#: The module of a snapshot that holds what was pickled.
PICKLED = "_hpod_pickled"
#: A file of data that goes with a pickled function, which names it in its attribute `_hpod_attached`. Trials
#: get no copy of it, and read it in the unpacked snapshot.
ATTACHED = f"{PICKLED}.attached"
#: The version that this process's pickles need.
PYTHON = "{}.{}".format(*sys.version_info)

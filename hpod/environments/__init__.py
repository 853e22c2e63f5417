"""The environment that an experiment brings: finding or building it, and lending it hpod."""

"""Everything on one machine: hpod.run, the start on demand and --debug."""

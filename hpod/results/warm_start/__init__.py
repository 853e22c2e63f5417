"""Reading other tuners' results for `warm_start`."""

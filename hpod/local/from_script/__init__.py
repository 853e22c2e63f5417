"""`hpod init --from`: the experiment file for a script that exists."""

"""Workers on other machines, started and reached through the user's own `ssh`."""

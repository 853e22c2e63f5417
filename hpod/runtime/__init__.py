"""What lives in the trial process."""

"""What a search has shown, and what to run next."""

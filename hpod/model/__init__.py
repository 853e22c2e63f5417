"""The words everything else shares: trials, states, messages, errors and plug-in bases."""

"""Tables, exports and loading."""

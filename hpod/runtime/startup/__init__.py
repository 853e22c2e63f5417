"""What a program's Python imports as it starts. Only the standard library may be used here."""

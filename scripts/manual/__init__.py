"""What makes the manual: its generated reference pages, and the hooks of its site."""

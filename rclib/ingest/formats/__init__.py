"""Users' files, read into questions."""

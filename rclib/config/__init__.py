"""The parameters: what they are, and how files, notebooks and callers give them values."""

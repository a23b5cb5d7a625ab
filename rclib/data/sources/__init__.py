"""Where files come from: folders, archives and downloads."""

from rclib._moved import forward

__getattr__ = forward(f"{__name__}.archives")

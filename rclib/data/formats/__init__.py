"""Users' files, read into questions."""

from rclib._moved import forward

__getattr__ = forward(f"{__name__}.reading")

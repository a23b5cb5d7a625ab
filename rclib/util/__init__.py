"""The helpers that the rest of rclib shares."""

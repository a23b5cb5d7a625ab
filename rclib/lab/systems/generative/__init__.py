"""Generative language models: one behind a chat server, or one that runs here."""

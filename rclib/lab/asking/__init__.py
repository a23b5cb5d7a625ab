"""Answering a user's own questions about an article. See docs/asking.md."""

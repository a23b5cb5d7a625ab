"""Batches, one update, and the loop around it."""

"""Neural readers and their training."""

"""From a name to a run: `spec`, then `finding` or `fitting`, the `store`, and `results`."""

"""Runs. Data flows one way: settings -> `spec` -> `fitting` -> a `run` in the `store` -> `results`."""

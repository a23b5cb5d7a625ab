"""Systems by name, runs on disk, sweeps and the report."""

"""Experiments: runs, the other systems, analysis, the report and launching."""

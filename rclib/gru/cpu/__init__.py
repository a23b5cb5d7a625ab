"""The fused recurrence for a CPU."""

"""A reproduction of Chen, Bolton and Manning (2016)."""

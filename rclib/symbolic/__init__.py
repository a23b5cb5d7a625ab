"""Systems made of rules and features."""

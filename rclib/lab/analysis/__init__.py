"""Tables and figures made from predictions."""

"""A pretrained masked language model as a reader. It needs the `lm` extra."""

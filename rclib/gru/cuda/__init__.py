"""The GRU on an NVIDIA card: our own kernel, compiled when it is first needed."""

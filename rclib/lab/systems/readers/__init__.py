"""The neural readers, as systems see them."""

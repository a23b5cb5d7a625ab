"""Everything that answers questions, and the table that names them."""

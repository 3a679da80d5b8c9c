"""Which cells of the grid count."""

"""What the cells around a gap say about it."""

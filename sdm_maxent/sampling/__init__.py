"""Records onto cells, and a sample of the cells."""

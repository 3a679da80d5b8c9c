"""The grid, layers, records, sampling and windowed mapping."""

"""Raster files as layers on one grid, read a tile at a time."""

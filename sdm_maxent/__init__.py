"""Maxent species distribution models for rasters with gaps."""

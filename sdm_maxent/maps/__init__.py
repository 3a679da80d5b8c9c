"""Models onto tiles, and tiles into GeoTIFFs."""

"""Files and arrays as bands: stored numbers in, measurements and gaps out."""

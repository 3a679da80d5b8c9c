"""The estimator, the gap methods and the model file. No rasters."""

"""The layers of another place or time, paired with those of a model."""

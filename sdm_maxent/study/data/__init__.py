"""From the inputs to one species' training table."""

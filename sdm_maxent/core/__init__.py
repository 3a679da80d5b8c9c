"""Features, penalties, the solver and the output scales. Arrays only."""

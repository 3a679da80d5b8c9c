"""Files and arrays to layers on one grid, with a study area and estimates in their gaps."""

"""What a result is, and how its folder is written."""

"""The workflows behind the commands, and batches of them."""

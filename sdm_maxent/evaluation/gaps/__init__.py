"""The tests of `inspect` and `compare`."""

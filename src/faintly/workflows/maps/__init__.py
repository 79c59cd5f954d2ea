"""`extract`, `reconstruct` and `fsc`."""

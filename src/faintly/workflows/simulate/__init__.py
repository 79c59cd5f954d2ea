"""`simulate` and `demo`: data with known truth."""

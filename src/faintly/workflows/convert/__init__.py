"""`convert`: coordinates and tracks between formats."""

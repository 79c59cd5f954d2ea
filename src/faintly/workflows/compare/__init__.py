"""`compare`: test conditions against each other."""

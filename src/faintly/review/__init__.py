"""The local server and page of `faintly review`."""

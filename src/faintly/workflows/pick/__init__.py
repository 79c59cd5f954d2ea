"""`pick`: micrographs in, particles' coordinates out."""

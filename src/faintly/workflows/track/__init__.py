"""`separate`, `detect`, `track` and `measure`: movies in, measures of transport out."""

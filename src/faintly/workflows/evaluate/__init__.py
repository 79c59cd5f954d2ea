"""`evaluate`: score picks, spots or tracks against labels."""

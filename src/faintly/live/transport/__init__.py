"""From tracks to the measures of transport, and their statistics."""

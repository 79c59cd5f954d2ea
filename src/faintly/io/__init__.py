"""File formats and the run folder. Only this layer swaps axes or origins."""

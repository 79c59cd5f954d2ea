"""File formats. Only this layer swaps axes or origins."""

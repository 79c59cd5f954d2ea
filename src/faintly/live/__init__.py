"""Algorithms for fluorescence movies. Nothing here touches a file."""

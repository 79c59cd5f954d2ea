"""Picks, tracks and selections, as each program writes them."""

"""Axons' centre lines, and their kymographs."""

"""Simulated micrographs, with their truth."""

"""Simulated movies of axons, with their truth."""

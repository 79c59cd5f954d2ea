"""Runs from inputs to outputs: read, compute, write."""

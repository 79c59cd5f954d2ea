"""Measure stage drift."""

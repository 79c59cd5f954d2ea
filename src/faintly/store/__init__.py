"""The run folder: its record, journal, lock, corrections and models."""

"""Micrographs, movies and maps, in every format."""

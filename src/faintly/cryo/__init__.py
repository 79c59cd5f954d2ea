"""Algorithms for cryo-EM micrographs. Nothing here touches a file."""

"""STAR files and RELION's conventions."""

"""Find the objects in each frame."""

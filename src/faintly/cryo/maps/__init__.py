"""From particle images to a 3D map."""

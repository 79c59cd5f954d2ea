"""Order candidates by their likeness to examples."""

"""`rank`: order candidates by the user's examples."""

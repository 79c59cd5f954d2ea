"""Find particles in one micrograph, and learn from a sample what they look like."""

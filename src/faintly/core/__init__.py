"""What both jobs use."""

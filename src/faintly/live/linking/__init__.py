"""Link spots into tracks."""

"""Arguments, messages and exit codes. Heavy imports happen inside the commands."""

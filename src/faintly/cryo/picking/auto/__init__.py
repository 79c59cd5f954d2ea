"""The default picker, which learns the particle from the micrographs themselves."""

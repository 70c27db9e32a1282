"""The one way in for every engine's files: compression, formats, limits and scratch space."""

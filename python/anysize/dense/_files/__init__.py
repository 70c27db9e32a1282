"""Dense matrices in files. A format is known by the ending of the file's name."""

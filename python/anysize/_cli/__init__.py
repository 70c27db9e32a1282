"""The command line. Modules here import NumPy and the like only inside their commands."""

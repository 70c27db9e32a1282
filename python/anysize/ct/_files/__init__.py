"""Scanners' files, and files of volumes."""

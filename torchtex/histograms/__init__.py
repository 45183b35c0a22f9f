"""Codes to window statistics and distances."""

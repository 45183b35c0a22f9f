"""Figures, as matplotlib `Figure` objects that leave pyplot alone."""

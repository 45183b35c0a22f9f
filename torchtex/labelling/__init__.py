"""Costs to labels."""

"""Scoring folders of results against folders of truth."""

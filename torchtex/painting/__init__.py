"""Painting strokes in napari. Only `canvas`, `studio`, `class_table` and `panel` need the extra `napari`."""

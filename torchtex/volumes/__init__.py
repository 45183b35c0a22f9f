"""Models of volumes: the 2-D stages on each slice, joined along the depth."""

"""Segmentation without training: the classes are estimated from the image itself."""

"""Images to cues: maps at several strides, from a list of sources. They depend on no label."""

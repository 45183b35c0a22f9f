"""Image to vectors or codes: one file per descriptor."""

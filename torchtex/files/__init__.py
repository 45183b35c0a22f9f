"""Images, masks and folders on disk."""

"""Images to a cost per class, learnt from examples: one file or folder per scorer."""

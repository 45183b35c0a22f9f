"""Half-disc gradients to thin boundaries to regions."""

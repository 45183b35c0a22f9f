"""Vectors to codes: k-means, mixtures, PCA and the dictionary."""

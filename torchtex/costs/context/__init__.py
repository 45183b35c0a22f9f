"""The default scorer: patch mixtures and texture cues, joined by small networks."""

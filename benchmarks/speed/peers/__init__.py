"""Each operator's work as an expert would do it with another library."""

"""What tells this torchtex from any other."""

VERSION = "0.3.0"

# Results and scores that were saved under another number are computed again. Raise it with any change to what
# the same files, model and options give.
RESULTS_VERSION = 2

"""The model file, running it, intervals, flags and scores."""

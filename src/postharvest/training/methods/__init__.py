"""One module per method that can be trained."""

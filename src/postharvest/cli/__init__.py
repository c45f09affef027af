"""Parse arguments, call the API, print."""

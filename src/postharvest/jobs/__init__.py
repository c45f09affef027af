"""One module per job: rows to model input, and model output to readings."""

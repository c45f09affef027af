"""The database and the folder of frames."""

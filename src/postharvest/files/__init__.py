"""Users' sheets, photos and cubes in; results out."""

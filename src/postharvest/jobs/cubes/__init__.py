"""The steps of the rot job: open a cube, map it, give a verdict, draw it and score it."""

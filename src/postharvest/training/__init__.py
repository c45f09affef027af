"""Samples in, a model out."""

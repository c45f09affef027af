"""Simulated leaves, frames, fruit and barns."""

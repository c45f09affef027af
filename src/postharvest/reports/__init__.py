"""Explanations, figures and HTML pages."""

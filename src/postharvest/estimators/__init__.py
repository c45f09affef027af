"""The papers' classical algorithms, as scikit-learn estimators."""

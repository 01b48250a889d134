"""Curves and their areas; the array API and the scikit-learn scorer."""

"""Predicted effects from a model: the user's own, or the baseline of --fit."""

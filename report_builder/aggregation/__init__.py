"""Mergeable statistics, and the plan that evaluates them in one pass."""

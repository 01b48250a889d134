"""Outcome and propensity models, strata and the overlap: fitting them, and scoring batches."""

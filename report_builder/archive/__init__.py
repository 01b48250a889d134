"""Loading and verification of saved reports."""

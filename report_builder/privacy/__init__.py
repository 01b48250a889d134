"""Disclosure control: which aggregates may be saved, and at what precision."""

"""The text on whom to treat: policies, their gains and the recommendation."""

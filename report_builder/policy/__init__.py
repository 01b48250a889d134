"""Treatment policies: learning, evaluating and recommending them, then assignment and review.

While a report is built, `candidates` defines the policies and requests their aggregates, and
`recommendation` selects one. Afterwards `assignment` applies the saved policy to new rows, and
`review` compares the realized gain with the expected one.

An arm is 0 for control, or 1 + the treatment index. A benefit is an effect on the outcome, signed
so that more is better. The net gain is the benefit's gross value minus the cost.
"""

"""The audit of a table: whether its rows are the units that were assigned, as they were assigned.

Each module finds one kind of defect from the values. It is corrected if the data determine how,
and otherwise reported. `table.py` lists the checks.
"""

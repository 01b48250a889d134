"""Files and frames as typed columns.

`open_table` returns a `Table`, whose partitions yield chunks of numbers and labels. A `Reader`
maps a `Job` over those chunks, in local threads or on a Dask cluster.

To add a file format, see `formats/__init__.py`.
"""

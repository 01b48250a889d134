"""What is estimated: one linear score in each file. `base` explains how to add one."""

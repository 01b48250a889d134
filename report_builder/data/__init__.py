"""A table as an experiment: column roles, validation, profiling, samples and batches."""

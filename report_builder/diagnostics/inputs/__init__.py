"""What diagnostics are computed from: the design of the experiment and the bounded samples."""

"""The stages from input tables to `Results`. `build` runs them in order."""

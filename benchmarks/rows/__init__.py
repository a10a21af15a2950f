"""The workloads. Each takes a `Trial` and the parameters that the catalogue gives it."""

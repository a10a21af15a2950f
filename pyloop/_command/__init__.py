"""The parts of `pyloop run`."""

"""Load and faults, on loopback. mk/faults.mk has the long runs."""

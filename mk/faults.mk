# Load and faults, all on loopback. docs/faults.md describes these targets.

SOAK_SECONDS ?= 600
SOAK_CONNECTIONS ?= 10000
FAULT_SCALE ?= 10

.PHONY: soak test-faults test-scale

soak: build
	scripts/need openssl:openssl
	PYTHONPATH=tests $(BIN)/python -m faults.soak --seconds $(SOAK_SECONDS) \
		--connections $(SOAK_CONNECTIONS)

test-faults: build $(VENV)/.group-test
	scripts/need openssl:openssl unshare:util-linux mount:mount
	FAULT_SCALE=$(FAULT_SCALE) $(BIN)/python -m pytest -q -rs --timeout 1200 tests/faults

test-scale: build
	PYTHONPATH=tests $(BIN)/python -m faults.scale

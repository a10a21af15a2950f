# Long checks that pyloop is a drop-in. docs/compatibility.md describes them.

LOOP ?= pyloop
CONFORMANCE_PYTHONS ?= 3.11 3.12 3.13
CONFORMANCE_DIR ?= build/conformance
SUITES ?=
COMPAT_DIR ?= build/compat
# Each entry is PYTHON-LIBUV.
MATRIX ?= 3.11-1.44 3.12-1.50 3.13-1.52 3.14-1.44 3.14t-1.52 3.15-1.52
MATRIX_DIR ?= build/matrix
PYTEST_ARGS ?= -n 2

.PHONY: conformance compat test-all

conformance: | $(BIN)/python
	scripts/need openssl:openssl
	compat/conformance.sh $(CONFORMANCE_DIR) $(LOOP) $(CONFORMANCE_PYTHONS)

compat: build
	scripts/need ip:iproute2 unshare:util-linux /usr/lib/postgresql:postgresql \
		redis-server:redis-server /usr/sbin/nginx:nginx-light
	$(BIN)/python -m compat --dir $(COMPAT_DIR) $(SUITES)

test-all:
	scripts/need cc:build-essential pkg-config:pkg-config wrk:wrk node:nodejs openssl:openssl
	PYTEST_ARGS='$(PYTEST_ARGS)' compat/matrix.sh $(MATRIX_DIR) $(MATRIX)

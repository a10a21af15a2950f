# Packaging. docs/contributing.md describes these targets.

DIST_ENV := build/dist-tools
DIST_PATH := PATH="$(abspath $(DIST_ENV))/bin:$$PATH"
# The notice that came with the libuv that pkg-config finds. This is Debian's and Ubuntu's place.
LIBUV_LICENSE ?= /usr/share/doc/libuv1-dev/copyright

.PHONY: dist test-dist wheels stubtest

# The wheel is built from the sdist, so a file that the sdist lacks fails here.
dist: $(DIST_ENV)/.installed
	rm -rf dist build/unrepaired
	PYLOOP_CFLAGS=-g0 $(DIST_ENV)/bin/python -m build -q --outdir build/unrepaired
	$(DIST_PATH) LIBUV_LICENSE=$(LIBUV_LICENSE) scripts/repair-wheel build/unrepaired/*.whl dist
	mv build/unrepaired/*.tar.gz dist

test-dist: dist $(VENV)/.group-test
	scripts/need git:git unshare:util-linux mount:mount
	$(BIN)/python -m pytest -q tests/installs.py

wheels: $(DIST_ENV)/.installed build/libuv/LICENSE
	$(DIST_PATH) cibuildwheel --platform linux --output-dir dist

stubtest: build $(VENV)/.group-dev
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml pyloop._core

$(DIST_ENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m venv $(DIST_ENV)
	$(BIN)/python -m pip --python $(DIST_ENV)/bin/python install -q --group dist
	touch $@

# A recent libuv that runs on an old glibc. cibuildwheel copies the checkout, and this with it, to
# /project. conda-forge's notice leaves out libuv's third-party parts, so the system's follows it.
build/libuv/LICENSE:
	CONDA_PKGS_DIRS="$(CURDIR)/build/libuv-package" micromamba create -y -q --no-deps --always-copy \
		-p "$(CURDIR)/$(@D)" --relocate-prefix /project/$(@D) -c conda-forge libuv=1.52
	find build/libuv-package -path '*/libuv-*/info/licenses/LICENSE*' \
		-exec cat {} $(LIBUV_LICENSE) ';' > $@

# `make demo` and `make test` do all set-up on a fresh machine. Longer suites live in mk/.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
C_FILES := $(shell find csrc -name '*.[ch]' | sort)
export PYLOOP_CFLAGS ?= -Werror

.PHONY: demo test build lint tidy format pytest clean
.DEFAULT_GOAL := build

demo: build $(VENV)/.group-demo
	$(BIN)/python examples/demo.py

test: lint stubtest tidy pytest sanitize-quick

build: $(VENV)/.installed
	$(BIN)/python setup.py -q build_ext --inplace

lint: $(VENV)/.installed $(VENV)/.group-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run -Werror $(C_FILES)

tidy: $(VENV)/.group-dev
	printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P "$$(nproc)" -I{} $(BIN)/clang-tidy --quiet {} -- \
		-std=c11 -Icsrc $$(pkg-config --cflags libuv) \
		-isystem "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')"

format: $(VENV)/.group-dev
	$(BIN)/ruff check --fix-only -q .
	$(BIN)/ruff format -q .
	$(BIN)/clang-format -i $(C_FILES)

pytest: build $(VENV)/.group-dev
	scripts/need wrk:wrk node:nodejs openssl:openssl /usr/include/openssl/ssl.h:libssl-dev
	$(BIN)/python -m pytest -q -n 2

clean:
	rm -rf build dist pyloop/*.so *.egg-info

$(BIN)/python:
	scripts/need cc:build-essential pkg-config:pkg-config libuv.pc:libuv1-dev \
		$(PYTHON)/ensurepip:python3-venv $(PYTHON)/Python.h:python3-dev
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q 'pip>=25.1' 'setuptools>=77'

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-build-isolation -e .
	touch $@

# Installs one of pyproject.toml's dependency groups.
$(VENV)/.group-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --group $*
	touch $@

include $(wildcard mk/*.mk)

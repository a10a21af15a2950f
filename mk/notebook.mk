# The course in JupyterLab, and the displays in a browser. docs/jupyter.md describes both.

JUPYTER_DIR ?= build/jupyter
JUPYTER_BIN := $(JUPYTER_DIR)/bin
JUPYTER_PIP := $(BIN)/python -m pip --python $(JUPYTER_BIN)/python install -q
JUPYTER_ARGS ?=
SCREENSHOTS ?= build/screenshots

.PHONY: notebooks test-browser

notebooks: build $(JUPYTER_DIR)/.installed
	PATH="$(abspath $(JUPYTER_BIN)):$$PATH" jupyter-lab --ServerApp.root_dir=notebooks \
		--LabApp.default_url=/lab/tree/1-phases-and-queues.ipynb $(JUPYTER_ARGS)

test-browser: build $(JUPYTER_DIR)/.playwright
	scripts/need chromium:chromium /usr/share/fonts/truetype/dejavu:fonts-dejavu-core
	SCREENSHOTS=$(SCREENSHOTS) $(JUPYTER_BIN)/python -m pytest -q tests/notebook/browser.py

$(JUPYTER_DIR)/.installed: notebooks/requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m venv $(JUPYTER_DIR)
	$(JUPYTER_PIP) -r $< --group test -e .
	touch $@

$(JUPYTER_DIR)/.playwright: tests/notebook/requirements.txt $(JUPYTER_DIR)/.installed
	$(JUPYTER_PIP) -r $<
	touch $@

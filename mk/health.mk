.PHONY: test-prometheus

# A real Prometheus scrapes two gunicorn workers and evaluates the shipped alert rules.
test-prometheus: build $(VENV)/.group-dev
	scripts/need prometheus:prometheus
	$(BIN)/python -m pytest -q tests/health/prometheus_server.py

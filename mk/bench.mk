# docs/performance.md describes these targets.

BENCH_PYTHONS ?= 3.11 3.14
BENCH_ARGS ?= --rows all
BENCH_RESULTS ?= build/bench-results.json
export BENCH_ENVS ?= build

.PHONY: bench bench-envs bench-report

# The build is forced, so that a debug or sanitizer build is never the one measured.
bench: bench-envs
	for version in $(BENCH_PYTHONS); do \
		$(BENCH_ENVS)/bench-$$version/bin/python setup.py -q build_ext --inplace --force || exit; \
	done
	$(BIN)/python -m benchmarks --python "$$(echo $(BENCH_PYTHONS) | tr ' ' ,)" \
		--json $(BENCH_RESULTS) $(BENCH_ARGS)

bench-envs: | $(BIN)/python
	scripts/need /usr/include/openssl/ssl.h:libssl-dev openssl:openssl node:nodejs \
		redis-server:redis-server /usr/lib/postgresql:postgresql
	$(BIN)/python -m benchmarks.environments $(BENCH_PYTHONS)

bench-report: | $(BIN)/python
	$(BIN)/python -m benchmarks.report $(BENCH_RESULTS)

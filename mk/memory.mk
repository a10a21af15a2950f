# The tests on instrumented builds. Each is a copy under build/, so the build in place is untouched.

MEMORY_DIR ?= build/memory
MEMORY_PYTHON ?= $(BIN)/python
MEMORY_ARGS ?= -n 2
MEMORY_TESTS ?= tests
QUICK_TESTS := tests/memory --ignore tests/memory/test_allocation.py
# ThreadSanitizer has a thread of its own, and cannot follow threads that start after a fork.
THREADED_TESTS ?= tests/memory/test_threads.py tests/test_merged_writes.py tests/test_executor.py \
	tests/test_resolver.py tests/pool tests/health/test_watch.py tests/health/test_watch_threads.py \
	-k 'not fork and not in_the_child and not size_is_read'
# A child deadlocks in AddressSanitizer's allocator if another thread was in there at the fork.
FORK_UNSAFE := -k 'not forks_under_load'
# mypy, NumPy and pydantic leak at exit through CPython's allocators, where no suppression can tell
# them from pyloop. Tests that load one run apart, with every check but that for leaks.
LEAKY_TESTS = $(shell grep -rlE 'mypy|numpy|pandas|matplotlib|fastapi' tests --include='test_*.py')

ADDRESS_FLAGS := -Og -fsanitize=address,undefined -fno-sanitize-recover=all
THREAD_FLAGS := -Og -fsanitize=thread
COVERAGE_FLAGS := -O0 --coverage -fprofile-update=atomic

# $(call instrumented,NAME,FLAGS,TESTS)
instrumented = $(MAKE) -s -j "$$(nproc)" -f tests/memory/instrumented.mk OUT=$(MEMORY_DIR)/$(1) \
	PY=$(MEMORY_PYTHON) FLAGS='$(2)' && tests/memory/run $(MEMORY_DIR)/$(1) $(MEMORY_ARGS) $(3)

.PHONY: sanitize sanitize-address sanitize-thread sanitize-quick coverage

sanitize: sanitize-address sanitize-thread

sanitize-address: $(VENV)/.group-dev
	$(call instrumented,address,$(ADDRESS_FLAGS),$(FORK_UNSAFE) $(MEMORY_TESTS)) \
		$(addprefix --ignore=,$(LEAKY_TESTS))
	LSAN_OPTIONS=detect_leaks=0 tests/memory/run $(MEMORY_DIR)/address $(MEMORY_ARGS) $(LEAKY_TESTS)

sanitize-quick: $(VENV)/.group-dev
	$(call instrumented,address,$(ADDRESS_FLAGS),$(QUICK_TESTS))

sanitize-thread: $(VENV)/.group-dev
	$(call instrumented,thread,$(THREAD_FLAGS),$(THREADED_TESTS))

# Lines that never ran are marked ##### in $(MEMORY_DIR)/coverage/lines.txt.
coverage: $(VENV)/.group-dev
	rm -f $(MEMORY_DIR)/coverage/csrc/*.gcda $(MEMORY_DIR)/coverage/csrc/*/*.gcda
	$(call instrumented,coverage,$(COVERAGE_FLAGS),$(MEMORY_TESTS))
	tests/memory/coverage $(MEMORY_DIR)/coverage 90

#!/bin/sh
# usage: compat/conformance.sh DIRECTORY LOOP VERSION...
# Runs CPython's asyncio tests and our cases on LOOP (pyloop, asyncio or uvloop) for each VERSION.
set -u
. compat/install.sh
directory=$(realpath -m "$1") loop=$2
shift 2

# Prints an interpreter that ships CPython's tests, as source builds do and conda's do not.
find_python() {
    for candidate in "python$1" "$(pyenv root 2>/dev/null)/versions/$1".*/bin/python \
        "/usr/bin/python$1"; do
        "$candidate" -c 'import test.test_asyncio, ensurepip' 2>/dev/null &&
            echo "$candidate" && return
    done
    return 1
}

check_version() {
    if ! base=$(find_python "$1"); then
        scripts/need "/usr/lib/python$1/test/test_asyncio:libpython$1-testsuite" \
            "python$1/ensurepip:python$1-venv" "python$1/Python.h:python$1-dev"
        base=$(find_python "$1") || {
            echo "Found no Python $1 with the test package. \`pyenv install $1\` builds one." >&2
            return 1
        }
    fi
    python=$directory/$1/env/bin/python
    [ -x "$python" ] || "$base" -m venv "$directory/$1/env" || return
    case $loop in
    pyloop) install_copy "$python" "$directory/$1/tree" && cd "$directory/$1/tree" ;;
    uvloop) "$python" -m pip install -q uvloop==0.24.0 ;;
    esac || return
    "$python" --version
    "$python" tests/conformance/cpython_suite.py "$loop"
    status=$?
    "$python" tests/conformance/run_cases.py "$loop" && return $status
}

for_each check_version "$@"

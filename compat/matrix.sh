#!/bin/sh
# usage: compat/matrix.sh DIRECTORY PYTHON-LIBUV...
# Runs the pytest suite in a conda-forge environment for each pair, such as 3.14t-1.52.
set -u
. compat/install.sh
directory=$(realpath -m "$1")
shift

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "make test-all gets its interpreters from conda-forge: install micromamba first." >&2
    exit 1
}

# Installs what has wheels. Tests that need one of the others skip.
install_integration() {
    "$1" -m pip install -q --only-binary :all: --group integration 2>/dev/null && return
    "$1" -c 'import tomllib
groups = tomllib.load(open("pyproject.toml", "rb"))["dependency-groups"]
print(*(r for r in groups["integration"] + groups["demo"] if isinstance(r, str)), sep="\n")' |
        while read -r requirement; do
            "$1" -m pip install -q --only-binary :all: "$requirement" 2>/dev/null ||
                echo "No wheels for $requirement"
        done
}

check_pair() {
    version=${1%-*} libuv=${1#*-} prefix=$directory/$1/env
    python=$prefix/bin/python
    case $version in
    *t) package=python-freethreading=${version%t} ;;
    *) package=python=$version ;;
    esac
    [ -x "$python" ] || "$conda" create -qy -p "$prefix" --override-channels -c conda-forge \
        "$package" "libuv=$libuv" pip || return
    export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
    install_copy "$python" "$directory/$1/tree" && cd "$directory/$1/tree" || return
    "$python" -m pip install -q --group test || return
    install_integration "$python"
    # shellcheck disable=SC2086 # one word an argument
    "$python" -m compat.check_build "$version" "$libuv" && "$python" -m pytest -q ${PYTEST_ARGS-}
}

for_each check_pair "$@"

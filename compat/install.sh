# Sourced by conformance.sh and matrix.sh, from the project's root.

# usage: install_copy PYTHON DIRECTORY
# Builds a copy of the working tree there and installs it, so that builds for different libuv
# releases never share an extension file.
install_copy() {
    rm -rf "$2" && mkdir -p "$2" &&
        git ls-files -z --cached --others --exclude-standard |
        tar -c --null --ignore-failed-read -T - | tar -x -C "$2" &&
        "$1" -m pip install -q 'pip>=25.1' 'setuptools>=77' &&
        "$1" -m pip install -q --no-build-isolation -e "$2"
}

# usage: for_each FUNCTION ENTRY...
# Goes on after a failure, and fails at the end.
for_each() {
    check=$1 failed=
    shift
    for entry; do
        echo "== $entry"
        ("$check" "$entry") || failed="$failed $entry"
    done
    [ -z "$failed" ] || { echo "Failed:$failed" >&2 && return 1; }
    echo "Passed: $*"
}

# This is the dependency that best_of_eight.py installs: a test library of one function.
assert_equal() {
    [ "$1" = "$2" ] || { echo "expected $1, got $2"; exit 1; }
}

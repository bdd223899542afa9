//! Provides the assertions of tests that are written as shell scripts.

/// A script that begins with this text can call these functions.
pub const SHELL_CHECKS: &str = r#"
fail() { echo "FAILED: $*"; exit 1; }
# Runs a command, and keeps its output in ~/said.
saying() { "$@" >~/said 2>&1; }
exits() {
    wanted=$1 status=0; shift
    saying "$@" || status=$?
    [ $status = "$wanted" ] || fail "status $status from $*: $(cat ~/said)"
}
said() { grep -qF -- "$1" ~/said || fail "not said: $1, but: $(cat ~/said)"; }
not_said() { ! grep -qF -- "$1" ~/said || fail "said $1: $(cat ~/said)"; }
same() { [ "$1" = "$2" ] || fail "expected '$2', but got '$1'"; }
holds() { same "$(cat "$1")" "$2"; }
absent() { for path; do [ ! -e "$path" ] && [ ! -L "$path" ] || fail "$path exists"; done; }
# A file from the present tick of the kernel's clock counts as changed during the next run.
next_tick() {
    for _ in 1 2; do touch ~/tick; until touch ~/tock && [ ~/tock -nt ~/tick ]; do :; done; done
}
"#;

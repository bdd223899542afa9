//! Checks that `apply` notices what the host has changed, and nothing else.

use crate::project::*;

/// Each pair is a script for the workspace and one for the host, which both change `x`.
const CONFLICTING: &str = r#"
    each() {
        "$1" 'echo ours >x' 'echo them >x'
        "$1" 'echo ours >new; mv new x' 'echo them >x'
        "$1" 'echo ours >x' 'rm x'
        "$1" 'rm x; echo ours >xd/a' 'rm xd/a'
        "$1" 'echo ours >xd/a' 'mv xd xold; mv ynew xd'
        "$1" 'rm x' 'echo them >x'
        "$1" 'chmod +x x' 'chmod 600 x'
        "$1" 'rm x; mkdir x; touch x/a' 'echo them >x'
        "$1" 'echo ours >xn' 'echo them >xn'
        "$1" 'echo ours >xn' 'mkdir xn'
        "$1" 'rm -r xd' 'echo them >xd/new'
        "$1" 'rm -r xd' 'echo them >xd/a'
        "$1" 'rm -r xd; mkdir xd' 'echo them >xd/new'
        "$1" 'touch xd/new' 'rm -r xd; echo them >xd'
    }
    reset() { boundary workspace remove try || :; rm -rf ./*; mkdir xd ynew; echo them >ynew/a; echo host >x; echo host >xd/a; next_tick; }
    describe() { find . | sort | xargs stat -c '%n %a %s'; }
    refused() { before=$(describe); conflict x; same "$(describe)" "$before"; }
"#;

#[test]
fn a_change_on_the_host_after_the_run_is_a_conflict() {
    check(&format!(
        r#"{CONFLICTING}
        after() {{ reset; echo "$1 / $2"; inside "touch other; $1"; sh -ec "$2"; refused; }}
        each after"#
    ));
}

#[test]
fn a_change_on_the_host_during_the_run_is_a_conflict() {
    check(&format!(
        r#"{CONFLICTING}
        mkdir ~/signals; mkfifo ~/signals/done ~/signals/go; OPTIONS="--write $HOME/signals"
        during() {{
            reset; echo "$1 / $2"
            inside "touch other; $1; echo >~/signals/done; read _ <~/signals/go" &
            read _ <~/signals/done; sh -ec "$2"; echo >~/signals/go; wait $!; refused
        }}
        each during"#
    ));
}

#[test]
fn a_conflict_outlasts_later_runs_snapshots_and_forks_until_it_is_forced() {
    check(
        r#"echo host >x; next_tick; inside 'echo ours >x'; echo them >x; next_tick
        inside 'echo again >new; mv new x'; ws snapshot first; ws fork ../fork; W=../fork
        conflict x; ws diff; said 'changed on the host too: x'
        exits 1 boundary workspace apply $W --dry-run
        exits 1 boundary workspace apply $W --json; said '"conflicts":["x"]'
        ws apply --force; holds x again"#,
    );
}

#[test]
fn changes_that_overwrite_nothing_are_no_conflicts() {
    check(
        r#"mkdir d; for name in touched same before seen d/other; do echo host >$name; done; next_tick
        inside 'echo ours >touched; echo both >same; touch seen d/new; echo 1 >brief'
        inside 'rm brief'
        touch touched; echo both >same; echo them | tee before seen brief d/other d/more; next_tick
        inside 'echo ours | tee -a before brief'
        ws apply
        same "$(echo $(cat touched same before seen brief d/other))" 'ours both them ours them them ours them'"#,
    );
}

#[test]
fn records_that_a_power_cut_has_emptied_give_conflicts_even_after_another_run() {
    check(
        r#"echo host >x; next_tick; inside 'echo ours >x'
        : >"$(echo ~/.local/state/boundary/workspaces/try/layer-*/0.originals)"
        echo them >x; next_tick; inside 'touch other'; conflict x"#,
    );
}

//! Checks how a drop-in is selected: by the name of a link, or by `boundary as NAME`.

use std::os::unix::fs::symlink;

use boundary_tests::*;

use crate::comparison::as_or_below_pid_1;

/// This lists each drop-in's name, with arguments that its own parser accepts.
const NAMES: [(&str, &str); 5] = [
    ("tini", "-e 3 --"),
    ("tini-static", "-e 3 --"),
    ("docker-init", "-e 3 --"),
    ("dumb-init", "--single-child"),
    ("timeout", "1h"),
];

#[test]
fn a_link_takes_the_flags_of_its_name() {
    only_where(as_or_below_pid_1, |ctx| {
        for (name, flags) in NAMES {
            symlink("../bin/boundary", ctx.path(name)).unwrap();
            let outcome = ctx
                .unwrapped(&format!("{} {flags} echo as", ctx.path(name).display()))
                .finish();
            assert_eq!(
                (outcome.ending, &*outcome.stdout, &*outcome.stderr),
                (Exited(0), "as\n", ""),
                "{name}"
            );
        }
    });
}

#[test]
fn help_and_version_say_what_is_running() {
    only_where(as_or_below_pid_1, |ctx| {
        let mut questions = vec!["tini -l".to_owned()];
        for (name, _) in NAMES {
            questions.push(format!("{name} --help"));
            questions.push(format!("{name} --version"));
        }
        for question in questions {
            let outcome = ctx.boundary(&format!("as {question}")).finish();
            assert_eq!(outcome.ending, Exited(0));
            assert!(
                outcome.stdout.contains("boundary") && !outcome.stdout.contains("error"),
                "{}",
                outcome.stdout
            );
        }
    });
}

#[test]
fn another_name_is_refused_with_the_choices() {
    only_where(as_or_below_pid_1, |ctx| {
        for words in ["as", "as runit true"] {
            let outcome = ctx.boundary(words).finish();
            assert_eq!(outcome.ending, Exited(125));
            assert!(
                outcome
                    .stderr
                    .contains("tini, docker-init, dumb-init or timeout")
            );
        }
    });
}

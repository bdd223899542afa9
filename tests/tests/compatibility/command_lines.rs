//! Checks that the released flags and values are accepted, and give the released exit statuses.

use std::fs;
use std::os::unix::fs::symlink;

use boundary_tests::*;

const DROP_IN_NAMES: [&str; 5] = ["timeout", "tini", "tini-static", "docker-init", "dumb-init"];

/// A shell command, and the status that it had with the released program.
struct Case {
    command: String,
    status: i32,
}

/// Expands the stored table, whose first lines describe its format.
fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for group in stored!("command-lines.txt").split("\n\n") {
        let mut templates = Vec::new();
        for line in group.lines().filter(|line| !line.starts_with('#')) {
            let (first, rest) = line.split_once(' ').expect("two words or more");
            if first == "$" {
                templates.push(rest);
                continue;
            }
            if templates.is_empty() {
                templates.push("{}");
            }
            for template in &templates {
                cases.push(Case {
                    command: template.replace("{}", rest),
                    status: first.parse().expect("a status"),
                });
            }
        }
    }
    cases
}

/// Makes the files that the table's commands name.
fn create_files(ctx: &TestContext) {
    ctx.touch("empty.toml");
    for folder in ["folder", "links", "runtime"] {
        fs::create_dir(ctx.path(folder)).unwrap();
    }
    let program = ctx.unwrapped("which boundary").output();
    for name in DROP_IN_NAMES {
        symlink(program.trim(), ctx.path("links").join(name)).unwrap();
    }
}

#[test]
fn each_command_line_has_its_released_status() {
    only_where(one_containment, |ctx| {
        create_files(ctx);
        let _boundary = ctx.hold("");
        let mut failures = Vec::new();
        for Case { command, status } in cases() {
            // The `exit` keeps the shell there, to turn a death by a signal into a status.
            let mut run = ctx
                .unwrapped("sh -c")
                .args([format!("{command}; exit")])
                .env("XDG_RUNTIME_DIR", ctx.path("runtime"))
                .start();
            let ending = run.await_exit();
            if ending != Exited(status) {
                let stderr = run.stderr.text();
                failures.push(format!("{command}: {ending:?}, not {status}\n{stderr}"));
            }
        }
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    });
}

#[test]
fn the_table_has_every_flag_in_the_released_help() {
    let cases = cases();
    for line in stored!("samples/flags.txt").lines() {
        let (subcommand, flag) = line.rsplit_once(' ').unwrap();
        let prefix = format!("boundary {subcommand} ");
        let is_covered = cases.iter().any(|case| {
            let has_flag = case.command.split([' ', '=']).any(|word| word == flag);
            case.command.contains(&prefix) && has_flag && case.status != 125
        });
        assert!(is_covered, "no command line has `{line}`");
    }
}

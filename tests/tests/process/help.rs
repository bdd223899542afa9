//! Checks that the help names every subcommand, and that `-h` fits one screen.

use boundary_tests::*;

const SUBCOMMANDS: [&str; 17] = [
    "as",
    "attach",
    "cp",
    "doctor",
    "exec",
    "hold",
    "image",
    "list",
    "logs",
    "net",
    "resize",
    "run",
    "signal",
    "status",
    "stop",
    "wait",
    "workspace",
];

#[track_caller]
fn help_of(ctx: &TestContext, words: &str) -> String {
    let outcome = ctx.boundary(words).finish();
    assert_eq!(
        (outcome.ending, outcome.stderr.as_str()),
        (Exited(0), ""),
        "{words}"
    );
    outcome.stdout
}

/// Returns the names under the heading `Commands:`, less `help`.
fn listed_subcommands(help: &str) -> Vec<&str> {
    let Some((_, list)) = help.split_once("\nCommands:\n") else {
        return Vec::new();
    };
    let mut names: Vec<_> = list
        .lines()
        .map_while(|line| line.split_whitespace().next())
        .filter(|&name| name != "help")
        .collect();
    names.sort_unstable();
    names
}

/// Returns the names that start the indented lines, which are those of options or subcommands.
fn first_column(help: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for line in help.lines().filter(|line| line.starts_with("  ")) {
        let column = line.trim_start().split("  ").next().unwrap();
        for entry in column.split(", ") {
            names.extend(entry.split([' ', '[']).next());
        }
    }
    names
}

#[test]
fn every_subcommand_is_listed() {
    only_where(one_containment, |ctx| {
        assert_eq!(listed_subcommands(&help_of(ctx, "--help")), SUBCOMMANDS);

        let short = help_of(ctx, "-h");
        let mut named = first_column(&short);
        named.sort_unstable();
        assert_eq!(named, SUBCOMMANDS);
    });
}

#[test]
fn each_short_help_fits_one_screen() {
    only_where(one_containment, |ctx| {
        let mut pending =
            Vec::from(["", "as timeout", "as tini", "as dumb-init"].map(String::from));
        let mut too_large = Vec::new();
        while let Some(words) = pending.pop() {
            for name in listed_subcommands(&help_of(ctx, &format!("{words} --help"))) {
                pending.push(format!("{words} {name}"));
            }
            let short = help_of(ctx, &format!("{words} -h"));
            // The shell's next prompt takes the last of the 24 lines.
            if short.lines().count() > 23 || short.lines().any(|line| line.chars().count() > 80) {
                too_large.push(short);
            }
        }
        assert!(too_large.is_empty(), "{}", too_large.join("\n"));
    });
}

#[test]
fn a_short_help_names_only_options_that_the_long_one_has() {
    only_where(one_containment, |ctx| {
        for name in SUBCOMMANDS {
            let short = help_of(ctx, &format!("{name} -h"));
            let long = help_of(ctx, &format!("{name} --help"));
            let known = first_column(&long);
            for option in first_column(&short) {
                assert!(known.contains(&option), "{name} has no {option}");
            }
            assert_eq!(help_of(ctx, &format!("help {name}")), long);
        }
    });
}

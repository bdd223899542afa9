//! The manual's examples, run as written. The programs that they wrap are stand-ins that succeed.
//!
//! Those that need Docker are in the engine suite, and those in Rust or Python are with their library.

use boundary_tests::manual::{PAGES, README, blocks, page};
use boundary_tests::*;

const STAND_INS: [&str; 9] = [
    "bin/cargo",
    "bin/curl",
    "bin/gunicorn",
    "bin/make",
    "bin/my-server",
    "bin/python3",
    "build.sh",
    "job",
    "worker",
];

/// Runs the script among the stand-ins, with its stderr in its stdout.
fn play(ctx: &TestContext, script: &str) -> Outcome {
    for folder in [
        "home/.cargo",
        "home/datasets",
        "run",
        "project/node_modules",
        "out",
    ] {
        std::fs::create_dir_all(ctx.path(folder)).unwrap();
    }
    STAND_INS
        .iter()
        .for_each(|name| ctx.write_executable(name, "#!/bin/sh\n"));
    let setting = "exec 2>&1; export HOME=$PWD/home XDG_RUNTIME_DIR=$PWD/run PATH=$PWD/bin:$PATH";
    ctx.write("example", &format!("{setting}\n{script}\n"));
    // A detached boundary is an orphan, which this one reaps.
    ctx.boundary("run --containment subreaper -- sh -e example")
        .finish()
}

#[track_caller]
fn assert_succeeds(ctx: &TestContext, script: &str) {
    let outcome = play(ctx, &format!("{script}\nwait\nboundary stop --name dev"));
    assert_eq!(outcome.ending, Exited(0), "{script}\n{}", outcome.stdout);
}

fn all_blocks(language: &str) -> Vec<&'static str> {
    let found: Vec<_> = PAGES
        .iter()
        .flat_map(|(_, page)| blocks(page, language))
        .chain(blocks(README, language))
        .collect();
    assert!(
        !found.is_empty(),
        "the manual has lost its {language} examples"
    );
    found
}

#[test]
fn the_readme_lists_the_pages_that_are_tested() {
    let table = README.split_once("## Manual").unwrap().1;
    let mut listed: Vec<_> = table
        .split("(docs/")
        .skip(1)
        .filter_map(|link| link.split(".md").next())
        .collect();
    listed.sort_unstable();
    assert_eq!(listed, PAGES.map(|(name, _)| name));
}

#[test]
fn the_command_lines_succeed() {
    only_where(one_containment, |ctx| {
        let calls_us = |line: &&str| line.starts_with("boundary ") || line.contains("$(boundary ");
        // Before Linux 6.14, nothing but a cgroup holds root to --pids.
        let is_possible =
            |line: &&str| ctx.setting.user == User::Ordinary || !line.contains("--pids");
        for block in all_blocks("sh") {
            let lines: Vec<_> = block.lines().filter(calls_us).filter(is_possible).collect();
            if !lines.is_empty() {
                assert_succeeds(ctx, &lines.join("\n"));
            }
        }
        let cells = README
            .lines()
            .filter(|line| line.starts_with('|'))
            .flat_map(|row| row.split('`'));
        assert_succeeds(
            ctx,
            &cells
                .filter(calls_us)
                .filter(|cell| !cell.ends_with("..."))
                .collect::<Vec<_>>()
                .join("\n"),
        );
    });
}

#[test]
fn the_readmes_main_job_times_out() {
    only_where(one_containment, |ctx| {
        let job = README
            .lines()
            .find_map(|line| line.strip_prefix("cargo run --bin boundary -- "))
            .unwrap();
        assert_eq!(play(ctx, &format!("boundary {job}")).ending, Exited(124));
    });
}

#[test]
fn the_transcripts_are_what_is_printed() {
    only_where(one_containment, |ctx| {
        for block in all_blocks("console") {
            let (command, shown) = block.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
            let printed = play(ctx, command).stdout;
            if command.contains(" -v ") {
                // The steps between these depend on how far the command had come by its deadline.
                let ends = |timeline: &str| {
                    let steps: Vec<_> = timeline
                        .lines()
                        .map(|line| line.replace(char::is_numeric, ""))
                        .collect();
                    [steps.first(), steps.last()]
                        .map(|step| step.unwrap().split_whitespace().collect::<String>())
                };
                assert_eq!(ends(&printed), ends(shown));
            } else {
                assert_eq!(printed, shown);
            }
        }
    });
}

#[test]
fn the_entrypoints_run_their_command() {
    only_where(one_containment, |ctx| {
        for block in all_blocks("dockerfile") {
            let words = |instruction| {
                let list = block
                    .lines()
                    .find_map(|line| line.strip_prefix(instruction))?;
                Some(serde_json::from_str::<Vec<String>>(list).unwrap().join(" "))
            };
            let entrypoint = words("ENTRYPOINT ")
                .unwrap()
                .replace("/sbin/tini", "boundary as tini");
            assert_succeeds(
                ctx,
                &format!(
                    "{entrypoint} {}",
                    words("CMD ").unwrap_or("my-server".into())
                ),
            );
        }
    });
}

#[test]
fn the_policy_is_accepted() {
    only_where(one_containment, |ctx| {
        ctx.write(
            "project/policy.toml",
            blocks(page("sandbox"), "toml").next().unwrap(),
        );
        ctx.write("project/.env", "secret");
        assert_succeeds(
            ctx,
            "cd project; boundary run --policy policy.toml -- sh -c '[ ! -s .env ] && : >../out/made'",
        );
        assert!(ctx.exists("out/made"));
    });
}

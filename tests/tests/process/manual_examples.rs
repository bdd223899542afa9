//! Runs the manual's examples as they are written. The programs that they wrap are stubs that
//! succeed.
//!
//! The examples that need Docker are in the engine suite, and those in Rust or Python are with
//! their library.

use boundary_tests::guide::Guide;
use boundary_tests::manual::{INDEX, PAGES, README, blocks, page};
use boundary_tests::*;

/// The blocks of these pages build on each other, so each has a test that follows it to its end.
const FOLLOWED_GUIDES: [&str; 2] = ["guides/ci-job", "guides/container-entrypoint"];

const STUBS: [&str; 10] = [
    "bin/cargo",
    "bin/curl",
    "bin/gunicorn",
    "bin/make",
    "bin/my-server",
    "bin/python3",
    "bin/sudo",
    "build.sh",
    "job",
    "worker",
];

/// Makes the examples' image. It has no shell, so `boundary --version` interprets its stubs.
/// It must be the same each time, because a workspace that one example leaves belongs to it.
const IMPORT_IMAGE: &str = r#"
    mkdir -p image/bin image/testbed
    cp "$(command -v boundary)" image/bin/stub
    for name in bin/apt-get bin/make fix-the-bug; do
        echo '#!/bin/stub --version' >image/$name && chmod +x image/$name
    done
    tar -c --mtime=@0 --sort=name -C image . | boundary image import - --name task
    rm -r image"#;

/// Runs the script with the stubs in place, and with its stderr joined to its stdout.
fn run_example(ctx: &TestContext, script: &str) -> Outcome {
    for folder in [
        "home/.cargo",
        "home/datasets",
        "run",
        "project/node_modules",
        "out",
    ] {
        std::fs::create_dir_all(ctx.path(folder)).unwrap();
    }
    for name in STUBS {
        ctx.write_executable(name, "#!/bin/sh\n");
    }
    let preamble = "exec 2>&1; export HOME=$PWD/home XDG_RUNTIME_DIR=$PWD/run PATH=$PWD/bin:$PATH";
    ctx.write("example", &format!("{preamble}\n{script}\n"));
    // A detached boundary is an orphan, so an outer subreaper is there to reap it.
    ctx.boundary("run --containment subreaper -- sh -e example")
        .finish()
}

#[track_caller]
fn assert_succeeds(ctx: &TestContext, script: &str) {
    let has_image = script.contains("--image");
    let import = if has_image { IMPORT_IMAGE } else { "" };
    let whole = format!("{import}\n{script}\nwait\nboundary stop --name dev");
    let outcome = run_example(ctx, &whole);
    assert_eq!(outcome.ending, Exited(0), "{script}\n{}", outcome.stdout);
}

/// Returns the code blocks in this language from the README and from the other pages.
fn all_blocks(language: &str) -> Vec<&'static str> {
    let mut found = Vec::new();
    for (name, page) in PAGES {
        if !FOLLOWED_GUIDES.contains(&name) {
            found.extend(blocks(page, language));
        }
    }
    found.extend(blocks(README, language));
    assert!(
        !found.is_empty(),
        "the manual has lost its {language} examples"
    );
    found
}

#[test]
fn the_index_lists_the_pages_that_are_tested() {
    let mut listed: Vec<_> = INDEX
        .split("](")
        .skip(1)
        .filter_map(|link| link.split(".md").next())
        .collect();
    listed.sort_unstable();
    assert_eq!(listed, PAGES.map(|(name, _)| name));
}

#[test]
fn the_ci_guide_gives_the_results_that_it_shows() {
    only_where(one_containment, |ctx| {
        if !ctx.has_program("jq") {
            return skip("jq is not installed");
        }
        let guide = Guide::parse(page("guides/ci-job"));
        ctx.write("guide", &guide.script());
        guide.assert_printed(&ctx.unwrapped("sh guide").finish().stdout);
    });
}

fn calls_boundary(line: &str) -> bool {
    line.starts_with("boundary ") || line.contains("$(boundary ")
}

#[test]
fn the_command_lines_succeed() {
    only_where(one_containment, |ctx| {
        let disk = tempfile::tempdir_in("/var/tmp").unwrap();
        if !can_hold_layers(&ctx.folder()) {
            if !can_hold_layers(disk.path()) {
                return skip("neither a tmpfs nor /var/tmp can hold a workspace");
            }
            std::fs::create_dir(ctx.path("home")).unwrap();
            rustix::mount::mount_bind(disk.path(), ctx.path("home")).unwrap();
        }
        let mut blocks_run = 0;
        for block in all_blocks("sh") {
            let mut lines: Vec<_> = block.lines().filter(|line| calls_boundary(line)).collect();
            // Before Linux 6.14, nothing but a cgroup holds root to --pids.
            if ctx.setting.user == User::Root {
                lines.retain(|line| !line.contains("--pids"));
            }
            if !lines.is_empty() {
                assert_succeeds(ctx, &lines.join("\n"));
                blocks_run += 1;
            }
        }
        assert!(blocks_run > 0, "no example calls boundary");
    });
}

#[test]
fn the_readmes_main_job_times_out() {
    only_where(one_containment, |ctx| {
        let job = README
            .lines()
            .find_map(|line| line.strip_prefix("cargo run --bin boundary -- "))
            .unwrap();
        assert_eq!(
            run_example(ctx, &format!("boundary {job}")).ending,
            Exited(124)
        );
    });
}

#[test]
fn the_transcripts_are_what_is_printed() {
    only_where(one_containment, |ctx| {
        for block in all_blocks("console") {
            let (command, shown) = block.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
            let printed = run_example(ctx, command).stdout;
            if command.contains(" -v ") {
                // Only the first and last steps are compared. The others depend on how far the
                // command had come by its deadline.
                let first_and_last = |timeline: &str| {
                    let steps: Vec<_> = timeline
                        .lines()
                        .map(|line| line.replace(char::is_numeric, ""))
                        .collect();
                    [steps.first(), steps.last()]
                        .map(|step| step.unwrap().split_whitespace().collect::<String>())
                };
                assert_eq!(first_and_last(&printed), first_and_last(shown));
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
            blocks(page("reference/sandbox"), "toml").next().unwrap(),
        );
        ctx.write("project/.env", "secret");
        let script = "cd project
                      boundary run --policy policy.toml -- sh -c '[ ! -s .env ] && : >../out/made'";
        assert_succeeds(ctx, script);
        assert!(ctx.exists("out/made"));
    });
}

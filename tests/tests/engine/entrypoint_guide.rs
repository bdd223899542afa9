//! Follows `docs/guides/container-entrypoint.md` with the real engine.

use std::process::Command;

use boundary_tests::LIVENESS_LIMIT;
use boundary_tests::guide::Guide;
use boundary_tests::image::Image;
use boundary_tests::manual::page;

use crate::docker::{LABEL, docker, output_of, unique_name};

/// The guide's image has this name, and the names of its containers start with it.
const NAME_IN_GUIDE: &str = "stop-demo";

#[test]
fn the_guide_gives_the_results_that_it_shows() {
    let guide = Guide::parse(page("guides/container-entrypoint"));
    let programs = Image::bare().with_busybox();
    let root = tempfile::tempdir().unwrap();
    let (bin, folder) = (root.path().join("bin"), root.path().join("guide"));
    for path in [&bin, &folder] {
        std::fs::create_dir(path).unwrap();
    }
    for program in ["boundary", "busybox"] {
        let source = programs.source_of(program).unwrap();
        std::os::unix::fs::symlink(source, bin.join(program)).unwrap();
    }

    // As everywhere in this suite, what is made has a unique name, a label and no network.
    let name = unique_name();
    let script = guide
        .script()
        .replace(NAME_IN_GUIDE, &name)
        .replace("docker build ", &format!("docker build {LABEL} "))
        .replace(
            "docker run ",
            &format!("docker run --pull never --network none {LABEL} "),
        );
    let seconds = (LIVENESS_LIMIT * 5).as_secs().to_string();
    let output = output_of(
        Command::new("timeout")
            .args([&seconds, "sh", "-c"])
            .arg(format!("PATH={}:$PATH\n{script}", bin.display()))
            .current_dir(folder),
    );

    // The guide cleans up after itself, unless it has failed on the way.
    if !output.status.success() {
        output_of(&mut docker(&format!(
            "rm --force {name}-before {name}-after"
        )));
        output_of(&mut docker(&format!("image rm {name}")));
    }
    guide.assert_printed(&String::from_utf8_lossy(&output.stdout));
}

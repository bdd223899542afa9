//! Runs the examples of `docs/reference/containers.md` that need an engine.

use std::sync::Arc;

use boundary_tests::image::Image;
use boundary_tests::manual::{blocks, page};

use crate::container::Container;
use crate::docker::{LoadedImage, PASSWD, checked_stdout, output_of};

fn example_with(text: &str) -> &'static str {
    blocks(page("reference/containers"), "sh")
        .find(|block| block.contains(text))
        .expect("the page has this example")
}

fn image() -> Arc<LoadedImage> {
    Arc::new(LoadedImage::import(
        &Image::bare()
            .with_busybox()
            .with_file("/etc/passwd", PASSWD),
    ))
}

/// Returns shell code that installs a script under the name of a program that an example calls.
fn install_stub(name: &str, script: &str) -> String {
    format!("echo '{script}' >/bin/{name}; chmod +x /bin/{name}")
}

#[test]
fn a_held_container_takes_a_command_and_stops() {
    let [run, exec, "docker stop box"] = example_with("--name box").lines().collect::<Vec<_>>()[..]
    else {
        panic!("the example has changed its shape");
    };
    let container = Container::start(image(), "", run.split_once("IMAGE ").unwrap().1);
    checked_stdout(
        container
            .exec("", "sh -c")
            .arg(install_stub("make", "echo made $1")),
    );
    let mut exec = container.exec("", exec.strip_prefix("docker exec box ").unwrap());
    let made = boundary_tests::await_value("the boundary to be live", || {
        let output = output_of(&mut exec);
        if output.status.success() {
            Some(output)
        } else {
            None
        }
    });
    assert_eq!(
        (&made.stdout[..], container.stop()),
        (&b"made test\n"[..], 0)
    );
}

#[test]
fn a_start_up_script_drops_to_another_user() {
    let script = format!(
        "mkdir /data; {}\n{}",
        install_stub("my-server", "id -u >/data/id; cat /data/id"),
        example_with("--user")
    );
    let container = Container::start_sh(image(), "", "", &script);
    assert_eq!(
        (container.await_exit(), container.output().0.as_str()),
        (0, "1234\n")
    );
}

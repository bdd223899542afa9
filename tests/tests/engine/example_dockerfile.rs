//! Checks that `docs/examples/Dockerfile` builds a working image.

use std::path::Path;
use std::sync::Arc;

use boundary_tests::await_value;
use boundary_tests::image::Image;

use crate::container::Container;
use crate::docker::{LoadedImage, output_of};

#[test]
fn the_example_builds_serves_and_stops() {
    let programs = tempfile::tempdir().unwrap();
    Image::bare().with_busybox().write_folder(programs.path());
    let dockerfile = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/examples/Dockerfile");
    let image = LoadedImage::build(&dockerfile, &programs.path().join("bin"));

    let container = Container::start(Arc::new(image), "--read-only", "");
    let page = await_value("the server to answer", || {
        let output = output_of(&mut container.exec("", "busybox wget -qO- 127.0.0.1:8080"));
        if output.status.success() {
            Some(output.stdout)
        } else {
            None
        }
    });
    assert_eq!(page, b"hello\n");
    assert_eq!(container.stop(), 143);
}

//! Imports a tiny image for one round, and removes it again.

use std::fs;

use boundary_tests::Exited;

use crate::host::{Host, RECORD, files_below};
use crate::plan::{Operation, Plan};
use crate::store_command::complete;

pub const NAME: &str = "tiny";
const STORE: &str = "home/.cache/boundary/images";

/// The image needs no program, because the round shows it the host's `fixture`.
const FILES: [(&str, &str); 3] = [
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\n"),
    ("etc/group", "root:x:0:\n"),
    ("usr/share/last", "the archive ends here\n"),
];

pub fn import(host: &Host, plan: &Plan) {
    let archive = host.path(&format!("{RECORD}/image.tar"));
    fs::write(&archive, pack()).expect("write the archive");
    let words = format!("image import {archive} --name {NAME}");
    complete(host, plan, Operation::ImportImage, &words, || {
        check_whole_or_absent(host);
    });
}

/// Runs the image once more if the store has a run's claim. That must remove the claim of a launcher
/// that was killed, or was stopped while it was stuck in its set-up.
pub fn clear_claim(host: &Host) {
    let claims = host.ctx.path(STORE).join("claims");
    if !claims.exists() || files_below(&claims).is_empty() {
        return;
    }
    let (programs, record) = (host.path("../bin"), host.path(RECORD));
    let options = format!("--image {NAME} --read {programs} --write {record}");
    let words = format!("run {options} -- {programs}/fixture edit");
    let outcome = host.client(&words).finish();
    assert_eq!(outcome.ending, Exited(0), "{}", outcome.stderr);
}

pub fn remove(host: &Host, plan: &Plan) {
    assert!(is_stored_whole(host), "the image has changed");
    let words = format!("image remove {NAME}");
    complete(host, plan, Operation::RemoveImage, &words, || {
        check_whole_or_absent(host);
    });
}

fn pack() -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, text) in FILES {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        let added = archive.append_data(&mut header, path, text.as_bytes());
        added.expect("add a file to the archive");
    }
    archive.into_inner().expect("finish the archive")
}

fn check_whole_or_absent(host: &Host) {
    let is_listed = host.client("image list").output().contains(NAME);
    assert!(
        !is_listed || is_stored_whole(host),
        "half an image is listed"
    );
}

/// Returns whether the store's one layer has exactly the image's files.
fn is_stored_whole(host: &Host) -> bool {
    let layers = host.ctx.path(STORE).join("layers");
    let Some(Ok(layer)) = fs::read_dir(layers).expect("list the layers").next() else {
        return false;
    };
    let root = layer.path().join("files");
    let is_intact = |(path, text)| fs::read_to_string(root.join(path)).is_ok_and(|it| it == text);
    FILES.into_iter().all(is_intact) && files_below(&root).len() == FILES.len()
}

//! Checks that the file clock separates earlier changes from later ones.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use boundary_sys::file_clock::{self, Timestamp};
use rustix::fs::{MemfdFlags, memfd_create};

fn time_of_new_file() -> Timestamp {
    let file = File::from(memfd_create("test", MemfdFlags::CLOEXEC).unwrap());
    let metadata = file.metadata().unwrap();
    (metadata.ctime(), metadata.ctime_nsec())
}

fn has_exact_file_times() -> bool {
    let name = rustix::system::uname();
    let release = name.release().to_str().unwrap();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    let mut next = || numbers.next().unwrap().parse::<u32>().unwrap();
    (next(), next()) >= (6, 13)
}

#[test]
fn now_lies_between_the_changes_before_and_after_it() {
    for _ in 0..2_000 {
        let before = time_of_new_file();
        let now = file_clock::now();
        assert!(now <= time_of_new_file());
        assert!(before <= now);
        assert!(before < now || !has_exact_file_times());
    }
}

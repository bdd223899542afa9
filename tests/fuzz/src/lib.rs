//! Imports an archive into a fresh store, for the targets that fuzz images.

use std::fs;
use std::path::Path;

use boundary_image::{Choice, ImageName, Import, Source, Store, import};

/// Imports the archive that `make_archive` returns. That is given a folder beside the store, which
/// must stay as it is. A refused archive must leave no image.
pub fn check_import(make_archive: impl FnOnce(&Path) -> Vec<u8>) {
    let top = tempfile::tempdir_in("/dev/shm").unwrap();
    let outside = top.path().join("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("a"), "kept").unwrap();
    let archive = make_archive(&outside);

    // SAFETY: No other thread reads the variables.
    unsafe { std::env::set_var("XDG_CACHE_HOME", top.path().join("cache")) };
    let store = Store::open_or_create().unwrap();
    let request = Import {
        source: Source::Stream(&mut &archive[..]),
        choice: Choice::default(),
        name: ImageName::parse("fuzzed").ok(),
        ids: None,
        progress: &|_, _| {},
    };
    let is_imported = import(&store, request, &|_, _| false).is_ok();

    let images = store.list(&|_, _| false).unwrap();
    assert_eq!(images.len(), usize::from(is_imported));
    assert_eq!(fs::read_dir(top.path()).unwrap().count(), 2);
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    assert_eq!(fs::read(outside.join("a")).unwrap(), b"kept");
}

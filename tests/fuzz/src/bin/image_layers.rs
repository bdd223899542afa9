//! Digests keep a fuzzer's bytes from reaching a layer, so this target makes valid archives.
//!
//! Each line of the input is an entry: its type flag, its path and its link's target. An empty line
//! starts the next layer, and `@` stands for a folder outside the store.

#![no_main]

use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

libfuzzer_sys::fuzz_target!(|text: &str| {
    boundary_fuzz::check_import(|outside| archive(text, outside));
});

fn archive(text: &str, outside: &Path) -> Vec<u8> {
    let text = text.replace('@', &outside.to_string_lossy());
    let mut archive = Builder::new(Vec::new());
    let (mut names, mut digests) = (Vec::new(), Vec::new());
    for (position, entries) in text.split("\n\n").enumerate() {
        let (name, layer) = (format!("{position}.tar"), layer(entries));
        append(&mut archive, EntryType::Regular, &name, "", &layer);
        digests.push(format!("sha256:{}", hex::encode(Sha256::digest(&layer))));
        names.push(name);
    }
    let config = json!({"rootfs": {"type": "layers", "diff_ids": digests}});
    let manifest = json!([{"Config": "config.json", "Layers": names}]);
    for (name, value) in [("config.json", config), ("manifest.json", manifest)] {
        let text = value.to_string();
        append(&mut archive, EntryType::Regular, name, "", text.as_bytes());
    }
    archive.into_inner().unwrap()
}

fn layer(entries: &str) -> Vec<u8> {
    let mut layer = Builder::new(Vec::new());
    for line in entries.lines() {
        let mut words = line.split(' ');
        let flag = words.next().and_then(|word| word.bytes().next());
        let kind = EntryType::new(flag.unwrap_or(b'0'));
        let path = words.next().unwrap_or("a");
        let rest = words.next().unwrap_or("");
        if kind.is_symlink() || kind.is_hard_link() {
            append(&mut layer, kind, path, rest, b"");
        } else {
            append(&mut layer, kind, path, "", rest.as_bytes());
        }
    }
    layer.into_inner().unwrap()
}

/// The header is filled in directly, because the library would refuse to write `..`.
fn append(tar: &mut Builder<Vec<u8>>, kind: EntryType, path: &str, link: &str, content: &[u8]) {
    let mut header = Header::new_gnu();
    let fields = header.as_old_mut();
    for (field, text) in [(&mut fields.name, path), (&mut fields.linkname, link)] {
        let length = text.len().min(field.len());
        field[..length].copy_from_slice(&text.as_bytes()[..length]);
    }
    header.set_entry_type(kind);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(content.len() as u64);
    header.set_cksum();
    tar.append(&header, content).unwrap();
}

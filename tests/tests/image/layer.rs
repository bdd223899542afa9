//! Builds tar streams entry by entry, including those that no archiver would write.

use std::fs;

use tar::{Builder, EntryType, Header};

pub(crate) const BUSYBOX: &str = "/bin/busybox";

/// The entries of a tar stream, in order. Root owns each, unless [`Layer::owned`] follows it.
#[derive(Clone, Default)]
#[must_use]
pub(crate) struct Layer(Vec<(Header, Vec<u8>)>);

/// Returns a root with a shell, root and the user `app`. Busybox's shell finds its tools by itself.
pub(crate) fn shell_layer() -> Layer {
    let users = "root:x:0:0::/root:/bin/sh\napp:x:1000:1001::/home/app:/bin/sh\n";
    Layer::new()
        .file("bin/busybox", fs::read(BUSYBOX).unwrap())
        .mode(0o755)
        .link("bin/sh", "busybox")
        .file("etc/passwd", users)
        .file("etc/group", "root:x:0:\napp:x:1001:\nstaff:x:50:app\n")
        .folder("tmp")
        .mode(0o1777)
}

impl Layer {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn file(self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.entry(EntryType::Regular, path, "", content.into())
    }

    pub(crate) fn folder(self, path: &str) -> Self {
        self.special(EntryType::Directory, path).mode(0o755)
    }

    pub(crate) fn link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, path, target, Vec::new())
    }

    pub(crate) fn hard_link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Link, path, target, Vec::new())
    }

    pub(crate) fn special(self, kind: EntryType, path: &str) -> Self {
        self.entry(kind, path, "", Vec::new())
    }

    /// Adds a pax header, which applies to the next entry.
    pub(crate) fn pax(self, key: &str, value: &str) -> Self {
        // The length counts itself, and here always has five digits.
        let record = format!("{:05} {key}={value}\n", key.len() + value.len() + 8);
        self.entry(EntryType::XHeader, "pax", "", record.into())
    }

    pub(crate) fn mode(self, mode: u32) -> Self {
        self.edit(|header| header.set_mode(mode))
    }

    pub(crate) fn owned(self, uid: u64, gid: u64) -> Self {
        self.edit(|header| {
            header.set_uid(uid);
            header.set_gid(gid);
        })
    }

    /// Changes the header of the last entry.
    pub(crate) fn edit(mut self, change: impl FnOnce(&mut Header)) -> Self {
        change(&mut self.0.last_mut().unwrap().0);
        self
    }

    /// The names are written as bytes, because the library would refuse `..` and a leading slash.
    fn entry(mut self, kind: EntryType, path: &str, target: &str, content: Vec<u8>) -> Self {
        let mut header = Header::new_gnu();
        let fields = header.as_old_mut();
        for (text, field, long_kind) in [
            (path, &mut fields.name, EntryType::GNULongName),
            (target, &mut fields.linkname, EntryType::GNULongLink),
        ] {
            if text.len() > field.len() {
                self = self.entry(long_kind, "././@LongLink", "", format!("{text}\0").into());
            } else {
                field[..text.len()].copy_from_slice(text.as_bytes());
            }
        }
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_mtime(1_000_000_000);
        self.0.push((header, content));
        self.mode(0o644).owned(0, 0)
    }

    pub(crate) fn tar(&self) -> Vec<u8> {
        let mut builder = Builder::new(Vec::new());
        for (header, content) in &self.0 {
            let mut header = header.clone();
            header.set_cksum();
            builder.append(&header, &content[..]).unwrap();
        }
        builder.into_inner().unwrap()
    }
}

//! Writes a file or a tree as a tar archive. Links in a tree stay links, and special files are left out.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use boundary_sys::error::{Step, StepError};
use boundary_sys::path::names_in;
use rustix::fs::{self, CWD, FileType, OFlags};
use tar::{Builder, EntryType, Header};

use super::opening::{HARMLESS, STRICTLY_BELOW, Side, copyable_type, open_at};
use super::stream::{BLOCK_BYTES, BUFFER_BYTES, top_name};

type Archive = Builder<BufWriter<File>>;

pub(super) fn pack(source: &Path, stream: File, side: Side) -> Result<(), StepError> {
    let (path, resolve) = side.locate(source);
    let top = open_at(CWD, &path, OFlags::RDONLY | HARMLESS, resolve)
        .map_err(|errno| side.failure(format!("read {source:?}"), errno))?;
    // Dropping a builder writes the archive's end, and one that has failed must not look whole.
    let stream = BufWriter::with_capacity(BUFFER_BYTES, stream);
    let mut archive = ManuallyDrop::new(Builder::new(stream));
    let mut outcome = append_tree(&mut archive, source, &top);
    if outcome.is_ok() {
        outcome = archive.finish().step("write the archive");
    }
    let flushed = archive.get_mut().flush().step("write the archive");
    outcome.and(flushed)
}

/// Everything is opened strictly below `top`, because a command may swap any part of the tree for a
/// link while it is being read.
fn append_tree(archive: &mut Archive, source: &Path, top: &File) -> Result<(), StepError> {
    let top_name = Path::new(top_name(source).unwrap_or_default());
    let mut pending = append_opened(archive, top, top_name, &format!("read {source:?}"))?;
    while let Some(path) = pending.pop() {
        let step = || format!("read {:?}", source.join(&path));
        let open = |flags| open_at(top, &path, flags, STRICTLY_BELOW).step_with(step);
        let name = top_name.join(&path);
        let entry = open(OFlags::PATH | OFlags::NOFOLLOW)?;
        let metadata = entry.metadata().step_with(step)?;
        if metadata.is_symlink() {
            append_link(archive, &entry, &metadata, &name).step_with(step)?;
        } else if metadata.is_file() || metadata.is_dir() {
            let file = open(OFlags::RDONLY | HARMLESS)?;
            for child in append_opened(archive, &file, &name, &step())? {
                pending.push(path.join(child));
            }
        }
    }
    Ok(())
}

/// Appends a file or a folder, and returns the names that the folder holds.
fn append_opened(
    archive: &mut Archive,
    file: &File,
    name: &Path,
    step: &str,
) -> Result<Vec<PathBuf>, StepError> {
    let names = match copyable_type(file, step)? {
        FileType::Directory => append_folder(archive, file, name),
        _ => append_file(archive, file, name).map(|()| Vec::new()),
    };
    names.step_with(|| step.to_owned())
}

fn append_folder(archive: &mut Archive, folder: &File, name: &Path) -> io::Result<Vec<PathBuf>> {
    // The top of `DIR/.` has no name, and so no entry.
    if !name.as_os_str().is_empty() {
        let mut header = header(EntryType::Directory, &folder.metadata()?);
        archive.append_data(&mut header, name, io::empty())?;
    }
    Ok(names_in(folder)?.into_iter().map(PathBuf::from).collect())
}

fn append_file(archive: &mut Archive, file: &File, name: &Path) -> io::Result<()> {
    let metadata = file.metadata()?;
    let length = metadata.len();
    // The content is written here, because the library would copy all of it through our memory.
    archive.append_data(
        &mut header(EntryType::Regular, &metadata),
        name,
        io::empty(),
    )?;
    let stream = archive.get_mut();
    let mut left = length;
    if length > BUFFER_BYTES as u64 {
        stream.flush()?;
        left -= send(file, stream.get_ref(), length);
    }
    // The archive must have as many bytes as its header says, even if the file changes meanwhile.
    io::copy(&mut file.chain(io::repeat(0)).take(left), stream)?;
    let padding = length.next_multiple_of(BLOCK_BYTES) - length;
    io::copy(&mut io::repeat(0).take(padding), stream).map(drop)
}

/// Has the kernel pass on as much of `length` as it can, and returns how much that was. A plain
/// copy of the rest then meets any real error again.
fn send(file: &File, stream: &File, length: u64) -> u64 {
    let mut sent = 0;
    while let Ok(count @ 1..) = fs::sendfile(stream, file, None, (length - sent) as usize) {
        sent += count as u64;
    }
    sent
}

fn append_link(
    archive: &mut Archive,
    link: &File,
    metadata: &Metadata,
    name: &Path,
) -> io::Result<()> {
    let target = fs::readlinkat(link, "", Vec::new())?;
    let target = OsStr::from_bytes(target.as_bytes());
    archive.append_link(&mut header(EntryType::Symlink, metadata), name, target)
}

fn header(kind: EntryType, metadata: &Metadata) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(metadata.mode() & 0o777);
    header.set_mtime(metadata.mtime().try_into().unwrap_or(0));
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(if kind.is_file() { metadata.len() } else { 0 });
    header
}

//! Writes a file or a tree as a tar archive. Links in a tree stay links, and special files are left out.

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use boundary_sys::error::{Step, StepError};
use rustix::fs::OFlags;
use tar::{Builder, EntryType, Header};

use super::opening::open_regular;
use super::{BUFFER_BYTES, top_name};

type Archive = Builder<BufWriter<File>>;

pub(super) fn pack(source: &Path, stream: File) -> Result<(), StepError> {
    let step = |path: &Path| format!("read {path:?}");
    // The path that was asked for is followed if it is a link, as `cp` does for a file.
    let top = source.metadata().step_with(|| step(source))?;
    let top_name = PathBuf::from(top_name(source).unwrap_or_default());
    let mut archive = Builder::new(BufWriter::with_capacity(BUFFER_BYTES, stream));
    if !top.is_dir() {
        append_file(&mut archive, source, &top_name)?;
        return finish(archive);
    }
    let mut pending = vec![(source.to_owned(), top_name, top)];
    while let Some((path, name, metadata)) = pending.pop() {
        if metadata.is_file() {
            append_file(&mut archive, &path, &name)?;
        } else if metadata.is_symlink() {
            let target = path.read_link().step_with(|| step(&path))?;
            let mut header = header(EntryType::Symlink, &metadata);
            archive
                .append_link(&mut header, name, target)
                .step_with(|| step(&path))?;
        } else if metadata.is_dir() {
            append_folder(&mut archive, &path, &name, &metadata, &mut pending)
                .step_with(|| step(&path))?;
        }
    }
    finish(archive)
}

fn finish(archive: Archive) -> Result<(), StepError> {
    let finished = archive.into_inner().and_then(|mut stream| stream.flush());
    finished.step("write the archive")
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

fn append_folder(
    archive: &mut Archive,
    path: &Path,
    name: &Path,
    metadata: &Metadata,
    pending: &mut Vec<(PathBuf, PathBuf, Metadata)>,
) -> io::Result<()> {
    for entry in path.read_dir()? {
        let entry = entry?;
        pending.push((
            entry.path(),
            name.join(entry.file_name()),
            entry.metadata()?,
        ));
    }
    if name.as_os_str().is_empty() {
        return Ok(());
    }
    archive.append_data(
        &mut header(EntryType::Directory, metadata),
        name,
        io::empty(),
    )
}

fn append_file(archive: &mut Archive, path: &Path, name: &Path) -> Result<(), StepError> {
    let step = || format!("read {path:?}");
    let file = open_regular(path, OFlags::RDONLY, "read")?;
    let metadata = file.metadata().step_with(step)?;
    // The archive must have as many bytes as its header says, even if the file changes meanwhile.
    let content = file.chain(io::repeat(0)).take(metadata.len());
    let mut header = header(EntryType::Regular, &metadata);
    archive
        .append_data(&mut header, name, content)
        .step_with(step)
}

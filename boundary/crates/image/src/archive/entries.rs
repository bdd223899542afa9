//! Walks through the entries of a tar stream, within the limits and to its very end.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};

use boundary_sys::error::Step;
use tar::{Archive, Entries, Entry};

use crate::error::{Error, Result, refuse};
use crate::limits::{MAX_HEADER_BYTES, MAX_TRAILING_BYTES, Totals};

/// The tar library reads a long name into memory whatever its size, so its reads are metered.
pub(crate) struct Metered<'a, R> {
    stream: R,
    meter: &'a Meter,
}

#[derive(Default)]
struct Meter {
    /// This many bytes may still be read.
    allowance: Cell<u64>,
    has_met_end: Cell<bool>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            self.meter.has_met_end.set(true);
        }
        let Some(left) = self.meter.allowance.get().checked_sub(count as u64) else {
            return Err(io::Error::other(
                "an entry's headers are larger than the limit of 1 MiB",
            ));
        };
        self.meter.allowance.set(left);
        Ok(count)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.stream.seek(position)
    }
}

/// Calls `visit` for each entry, and then reads the stream to its end, where its checksum is.
pub(crate) fn for_each_entry<R: Read>(
    stream: R,
    totals: &mut Totals,
    mut visit: impl FnMut(&mut Entry<Metered<R>>, &mut Totals) -> Result<()>,
) -> Result<()> {
    let meter = &Meter::default();
    let mut archive = Archive::new(Metered { stream, meter });
    let entries = archive.entries().map_err(Error::damaged)?;
    walk(entries, meter, totals, |entry, totals| {
        visit(entry, totals)?;
        io::copy(entry, &mut io::sink()).map_err(Error::damaged)?;
        Ok(())
    })?;
    let mut rest = archive.into_inner().stream.take(MAX_TRAILING_BYTES);
    io::copy(&mut rest, &mut io::sink()).map_err(Error::damaged)?;
    if rest.limit() == 0 {
        refuse!("the archive goes on after its end for longer than the limit of 16 MiB");
    }
    Ok(())
}

/// Calls `visit` for each entry of a file, and reads only the headers. It fails unless the archive
/// has its end marker, since nothing else shows that a root's tar file is whole.
pub(super) fn for_each_header<R: Read + Seek>(
    stream: R,
    mut visit: impl FnMut(&mut Entry<Metered<R>>) -> Result<()>,
) -> Result<()> {
    let meter = &Meter::default();
    let mut archive = Archive::new(Metered { stream, meter });
    let entries = archive.entries_with_seek().map_err(Error::damaged)?;
    walk(entries, meter, &mut Totals::default(), |entry, _| {
        visit(entry)
    })?;
    if meter.has_met_end.get() {
        return Err(cut_off());
    }
    Ok(())
}

fn walk<R: Read>(
    mut entries: Entries<R>,
    meter: &Meter,
    totals: &mut Totals,
    mut visit: impl FnMut(&mut Entry<R>, &mut Totals) -> Result<()>,
) -> Result<()> {
    let mut is_first = true;
    loop {
        meter.allowance.set(MAX_HEADER_BYTES);
        let mut entry = match entries.next() {
            None => return Ok(()),
            Some(Ok(entry)) => entry,
            Some(Err(error)) if is_first && is_not_tar(&error) => {
                refuse!(
                    "this is no tar archive, plain or compressed with gzip, zstd, xz or bzip2; \
                     make one with `docker save`, `podman save`, skopeo or tar"
                );
            }
            Some(Err(_)) if meter.has_met_end.get() => return Err(cut_off()),
            Some(Err(error)) => return Err(Error::damaged(error)),
        };
        is_first = false;
        totals.add(entry.size())?;
        meter.allowance.set(u64::MAX);
        visit(&mut entry, totals)?;
        if meter.has_met_end.get() {
            return Err(cut_off());
        }
    }
}

/// The library gives no type to its errors. These two come from a first block that is no header.
fn is_not_tar(error: &io::Error) -> bool {
    let text = error.to_string();
    ["cksum", "header checksum", "entire block"]
        .iter()
        .any(|words| text.contains(words))
}

fn cut_off() -> Error {
    Error::damaged("it is cut off before its end")
}

/// Copies a tar stream to a file. It reads the entries meanwhile, so that the limits apply.
pub(crate) fn copy_archive(stream: impl Read, file: &File, progress: &dyn Fn(u64)) -> Result<()> {
    let mut tee = Tee {
        stream,
        copy: BufWriter::with_capacity(1 << 18, file),
        write_error: None,
        progress,
    };
    let walked = for_each_entry(&mut tee, &mut Totals::default(), |_, _| Ok(()));
    let written = tee.write_error.map_or_else(|| tee.copy.flush(), Err);
    written.step("copy the archive into the store")?;
    walked
}

struct Tee<'a, R> {
    stream: R,
    copy: BufWriter<&'a File>,
    /// This is kept apart, so that a full disk is not taken for a damaged archive.
    write_error: Option<io::Error>,
    progress: &'a dyn Fn(u64),
}

impl<R: Read> Read for Tee<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        if let Err(error) = self.copy.write_all(&buffer[..count]) {
            self.write_error = Some(error);
            return Err(io::ErrorKind::Other.into());
        }
        (self.progress)(count as u64);
        Ok(count)
    }
}

/// Returns a path of an archive without `.`, `..` and a leading `/`, or `None` if it leads out.
pub(crate) fn relative_path(path: &Path) -> Option<PathBuf> {
    let mut relative = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => relative.push(name),
            Component::ParentDir if !relative.pop() => return None,
            _ => {}
        }
    }
    Some(relative)
}

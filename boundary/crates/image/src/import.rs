//! Brings one image from an archive into the store.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;

use crate::archive::{
    ArchivedImage, ArchivedLayer, Choice, Members, copy_archive, decompress, for_each_entry,
    is_compressed, read_images,
};
use crate::config::ImageConfig;
use crate::digest::{Digest, HashingReader};
use crate::error::{Error, Result, refuse};
use crate::ids::IdRange;
use crate::limits::{MAX_LAYERS, Totals};
use crate::name::ImageName;
use crate::store::{ArchiveStamp, Draft, ListedImage, Store, UsesImage};
use crate::unpack::{Owners, Unpacker};

const BUFFER_BYTES: usize = 1 << 16;
const EMPTY: &str = "the archive is empty; see whether the command that wrote it has failed";

pub enum Source<'a> {
    /// An archive, or the folder of a layout.
    Path(&'a Path),
    /// An archive that can be read only once, such as a pipe.
    Stream(&'a mut dyn Read),
}

/// What to import, and how.
pub struct Import<'a> {
    pub source: Source<'a>,
    pub choice: Choice,
    /// The default is the image's own tag, or else the name of its file.
    pub name: Option<ImageName>,
    /// With `None`, the caller owns every file.
    pub ids: Option<IdRange>,
    /// This hears what is being done, and how many bytes of that are done.
    pub progress: &'a dyn Fn(&str, u64),
}

pub struct Imported {
    pub name: ImageName,
    pub image: ListedImage,
    /// This is true if some file had an owner beyond [`IdRange::COUNT`], and is now `nobody`'s.
    pub has_lost_owners: bool,
}

/// Imports an image. One that had the name before is freed, unless something still uses it.
pub fn import(store: &Store, request: Import, uses_image: UsesImage) -> Result<Imported> {
    let imported = store
        .begin_draft(request.ids)
        .and_then(|draft| fill(draft, request));
    // After a failure, this frees what was unpacked.
    let freed = store.free_unused(uses_image);
    imported.and_then(|imported| freed.map(|()| imported))
}

fn fill(mut draft: Draft, request: Import) -> Result<Imported> {
    let (path, stamp) = match request.source {
        Source::Path(path) => (Some(path), ArchiveStamp::of(path)),
        Source::Stream(_) => (None, None),
    };
    let (activity, done) = (Cell::new("reading the archive".to_owned()), Cell::new(0));
    let progress = |count: u64| {
        done.set(done.get() + count);
        let text = activity.take();
        (request.progress)(&text, done.get());
        activity.set(text);
    };
    let members = open_members(request.source, &draft, &progress)?;
    let mut unpacker = Unpacker {
        totals: Totals::default(),
        owners: Owners::new(request.ids),
        progress: &progress,
    };
    let image = match read_images(&members)? {
        Some(images) => Some(request.choice.pick(images)?),
        None if request.choice.image.is_some() || request.choice.platform.is_some() => {
            return Err(Error::NothingToChoose);
        }
        None => None,
    };
    let name = match request.name {
        Some(name) => name,
        None => default_name(image.as_ref(), request.choice.image.as_deref(), path)?,
    };

    done.set(0);
    let (id, config) = match (image, &members) {
        (Some(image), _) => {
            let count = image.layers.len();
            if !(1..=MAX_LAYERS).contains(&count) {
                refuse!("the image has {count} layers, and must have from 1 to {MAX_LAYERS}");
            }
            for (position, layer) in image.layers.iter().enumerate() {
                activity.set(format!("unpacking layer {} of {count}", position + 1));
                add_layer(&mut draft, &members, layer, &mut unpacker)?;
            }
            (image.id, image.config)
        }
        (None, Members::Archive { file, .. }) => {
            activity.set("unpacking".into());
            let id = add_root(&mut draft, file, &mut unpacker)?;
            (id, ImageConfig::default())
        }
        (None, Members::Folder(folder)) => refuse!(
            "{folder:?} is no OCI layout; to import a root's folder, pipe `tar -c -C FOLDER .` in"
        ),
    };
    (request.progress)("writing to the disk", done.get());
    Ok(Imported {
        image: draft.finish(id, config, &name, stamp)?,
        name,
        has_lost_owners: unpacker.owners.has_met_high_id,
    })
}

fn open_members(source: Source, draft: &Draft, progress: &dyn Fn(u64)) -> Result<Members> {
    let path = match source {
        Source::Stream(stream) => return copy_and_open(stream, draft, progress),
        Source::Path(path) if path.is_dir() => return Ok(Members::Folder(path.into())),
        Source::Path(path) => path,
    };
    let step = || format!("read {path:?}");
    let mut file = File::open(path).step_with(step)?;
    if file.metadata().step_with(step)?.is_file() {
        if !is_compressed(&file).step_with(step)? {
            return open_archive(file);
        }
        file.rewind().step_with(step)?;
    }
    copy_and_open(file, draft, progress)
}

/// The manifest may come last, so a stream is first copied to a file in which we can seek.
fn copy_and_open(stream: impl Read, draft: &Draft, progress: &dyn Fn(u64)) -> Result<Members> {
    let copy = draft.temporary_file()?;
    let plain =
        decompress(BufReader::with_capacity(BUFFER_BYTES, stream)).step("read the archive")?;
    copy_archive(plain, &copy, progress)?;
    open_archive(copy)
}

fn open_archive(file: File) -> Result<Members> {
    if file.metadata().step("read the archive")?.len() == 0 {
        refuse!("{EMPTY}");
    }
    Members::of_archive(file)
}

fn default_name(
    image: Option<&ArchivedImage>,
    chosen: Option<&str>,
    path: Option<&Path>,
) -> Result<ImageName> {
    let mut names = Vec::new();
    for tag in image.iter().flat_map(|image| &image.tags) {
        // A bare tag such as `latest` says less than the name of the file.
        if tag.contains([':', '/']) {
            names.extend(ImageName::parse(tag));
        }
    }
    let chosen = chosen.and_then(|chosen| ImageName::parse(chosen).ok());
    if let Some(name) = chosen.filter(|chosen| names.contains(chosen)) {
        return Ok(name);
    }
    let real_path = path.and_then(|path| path.canonicalize().ok());
    if let Some(path) = real_path.filter(|path| path.is_file() || path.is_dir())
        && let Some(file_name) = path.file_name().and_then(|name| name.to_str())
    {
        let stem = file_name.split(".tar").next().unwrap_or(file_name);
        names.extend(ImageName::parse(stem.trim_end_matches(".tgz")));
    }
    names.into_iter().next().ok_or(Error::Unnamed)
}

fn add_layer(
    draft: &mut Draft,
    members: &Members,
    layer: &ArchivedLayer,
    unpacker: &mut Unpacker,
) -> Result<()> {
    let open = || match members.open(&layer.member)? {
        Some(blob) => Ok(BufReader::with_capacity(BUFFER_BYTES, blob)),
        None => Err(Error::damaged(format_args!("it lacks {:?}", layer.member))),
    };
    let what = format!("the layer {:?}", layer.member);
    let is_plain = !is_compressed(open()?).step("read the archive")?;
    let is_stored = draft.use_stored_layer(layer.content_digest);

    // A plain blob that is unpacked gets its digest on the way.
    let blob_digest = layer
        .blob_digest
        .or(is_plain.then_some(layer.content_digest));
    let is_checked_below = is_plain && !is_stored && blob_digest == Some(layer.content_digest);
    if let Some(expected) = blob_digest
        && !is_checked_below
    {
        let mut blob = HashingReader::new(open()?)?;
        io::copy(&mut blob, &mut io::sink()).step("read the archive")?;
        blob.finish().check(expected, &what)?;
    }
    if is_stored && is_plain && blob_digest == Some(layer.content_digest) {
        return Ok(());
    }
    let plain = decompress(open()?).step("read the archive")?;
    let what = format!("the content of {what}");
    // Otherwise an archive could get another image's files merely by naming their digest.
    if is_stored {
        let mut stream = HashingReader::new(plain)?;
        for_each_entry(&mut stream, &mut Totals::default(), |entry, _| {
            (unpacker.progress)(entry.size());
            Ok(())
        })?;
        return stream.finish().check(layer.content_digest, &what);
    }
    let (folder, digest) = unpack(draft, plain, unpacker)?;
    digest.check(layer.content_digest, &what)?;
    draft.add_layer(&folder, digest, unpacker.totals.bytes)
}

/// Unpacks a root's tar file as the only layer, and returns its digest.
fn add_root(draft: &mut Draft, mut file: &File, unpacker: &mut Unpacker) -> Result<Digest> {
    file.rewind().step("read the archive")?;
    let stream = BufReader::with_capacity(BUFFER_BYTES, file);
    let (folder, digest) = unpack(draft, stream, unpacker)?;
    if unpacker.totals.entries == 0 {
        refuse!("{EMPTY}");
    }
    draft.add_layer(&folder, digest, unpacker.totals.bytes)?;
    Ok(digest)
}

fn unpack(draft: &Draft, plain: impl Read, unpacker: &mut Unpacker) -> Result<(PathBuf, Digest)> {
    let mut folders = draft.layer_folders();
    folders.insert(0, draft.new_layer_folder()?);
    let mut stream = HashingReader::new(plain)?;
    unpacker.unpack(&mut stream, &folders)?;
    Ok((folders.swap_remove(0), stream.finish()))
}

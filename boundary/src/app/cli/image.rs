//! Implements `boundary image`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use boundary_image::{Choice, ImageName, Import, Imported, ListedImage, Source, Store};
use boundary_report::{Exit, FAILED};
use boundary_supervisor::writer::{print_error, print_line};
use boundary_workspace::{KeptImage, Location, quote};
use clap::{Args, Subcommand};
use indicatif::BinaryBytes;
use rustix::process::{Pid, Signal, getppid, set_parent_process_death_signal};

use super::progress::ProgressLine;
use crate::app::output::{Format, columns, json_line, print};
use crate::error::{Result, refuse};
use crate::runtime::caller::Caller;
use crate::runtime::user_namespace::override_own_permissions;
use crate::spec::image::IMPORT_FOR_RUN;

#[derive(Debug, PartialEq, Subcommand)]
pub(super) enum ImageCommand {
    /// Store an image from an OCI or Docker archive, or a root's tar file
    Import(ImportCommand),
    /// List the imported images
    List {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Remove images, and free the layers that no other has
    Remove {
        /// The names that `list` shows
        #[arg(required = true, value_name = "NAME")]
        names: Vec<PathBuf>,
    },
}

#[derive(Args, Debug, PartialEq)]
pub(super) struct ImportCommand {
    /// An archive, the folder of an OCI layout, or - for the standard input
    #[arg(value_name = "FILE")]
    source: PathBuf,
    /// Its name [default: its tag, or the file's name]
    #[arg(long)]
    name: Option<String>,
    /// The tag or id to take from an archive of several
    #[arg(long, value_name = "TAG")]
    select: Option<String>,
    /// Such as linux/arm64 [default: this machine's]
    #[arg(long, value_name = "OS/ARCH")]
    platform: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// The launcher with this PID is waiting to run the archive
    #[arg(long = IMPORT_FOR_RUN, hide = true)]
    for_run: Option<i32>,
}

impl ImageCommand {
    pub(super) fn execute(self, caller: &Caller) -> Result<Exit> {
        // Every operation can be killed at any instant, so none needs to handle a signal.
        caller.signals.restore();
        match self {
            Self::Import(import) => import.execute(caller),
            Self::List { json } => list(Format::from_json_flag(json), caller),
            Self::Remove { names } => remove(&names),
        }
    }
}

impl ImportCommand {
    fn execute(self, caller: &Caller) -> Result<Exit> {
        if let Some(launcher) = self.for_run {
            return Ok(self.import_for_run(launcher));
        }
        let name = self.name.as_deref().map(ImageName::parse).transpose()?;
        let Imported { name, image, .. } = self.import(name)?;
        if self.json {
            return print(json_line(&image), caller);
        }
        print(format!("{}\n", name.as_str()), caller)
    }

    /// Names the image after its path, and leaves an error on stdout for the launcher.
    fn import_for_run(&self, launcher: i32) -> Exit {
        let _ = override_own_permissions();
        // Nothing may outlive a launcher that is stopped meanwhile.
        let _ = set_parent_process_death_signal(Some(Signal::KILL));
        if getppid().map(Pid::as_raw_pid) != Some(launcher) {
            return Exit::Code(FAILED);
        }
        let Err(error) = self.import(Some(ImageName::of_archive(&self.source))) else {
            return Exit::Code(0);
        };
        let _ = writeln!(std::io::stdout(), "{error}");
        Exit::Code(FAILED)
    }

    fn import(&self, name: Option<ImageName>) -> Result<Imported> {
        let mut stdin = std::io::stdin();
        let source = if self.source != Path::new("-") {
            Source::Path(&self.source)
        } else if stdin.is_terminal() {
            refuse!("the standard input is a terminal; pipe an archive in, or name its file");
        } else {
            Source::Stream(&mut stdin)
        };
        let ids = override_own_permissions().ok();
        let line = ProgressLine::new();
        let request = Import {
            source,
            choice: Choice {
                image: self.select.clone(),
                platform: self.platform.clone(),
            },
            name,
            ids,
            progress: &|activity, bytes| line.show_bytes(activity, bytes),
        };
        let imported = boundary_image::import(&Store::open_or_create()?, request, &uses_image)?;
        line.finish();
        if imported.has_lost_owners {
            print_line("warning: the files of users and groups above 65535 now belong to 65534");
        }
        Ok(imported)
    }
}

/// A workspace that cannot be read may need any image.
fn uses_image(workspace: &Path, wanted: &str) -> bool {
    match Location::parse(workspace.as_os_str()).and_then(|it| boundary_workspace::image_of(&it)) {
        Ok(state) => state
            .is_some_and(|it| matches!(it.image, KeptImage::Stored { key, .. } if key == wanted)),
        Err(_) => workspace.is_dir(),
    }
}

fn list(format: Format, caller: &Caller) -> Result<Exit> {
    let listed = match Store::open()? {
        Some(store) => store.list(&uses_image)?,
        None => Vec::new(),
    };
    if format == Format::Json {
        return print(json_line(&listed), caller);
    }
    let mut rows = vec![["NAMES", "ID", "SIZE", "LAYERS", "STATE"].map(String::from)];
    rows.extend(listed.iter().map(row));
    print(columns(&rows), caller)
}

fn row(image: &ListedImage) -> [String; 5] {
    let mut names: Vec<_> = image
        .names
        .iter()
        .map(|name| quote(name.as_ref()))
        .collect();
    if names.is_empty() {
        names.push("(replaced)".into());
    }
    let state = match image.workspaces.len() {
        _ if image.in_use => "in use".into(),
        0 => "idle".into(),
        1 => "kept by a workspace".into(),
        count => format!("kept by {count} workspaces"),
    };
    [
        names.join(" "),
        image
            .id
            .trim_start_matches("sha256:")
            .chars()
            .take(12)
            .collect(),
        BinaryBytes(image.size_bytes).to_string(),
        image.layer_count.to_string(),
        state,
    ]
}

fn remove(names: &[PathBuf]) -> Result<Exit> {
    let Some(store) = Store::open()? else {
        refuse!(
            "there is no image {:?}, since none has been imported",
            names[0]
        );
    };
    let _ = override_own_permissions();
    let mut exit = Exit::Code(0);
    for given in names {
        if let Err(error) = store.remove_name(&stored_name(&store, given), &uses_image) {
            print_error(error);
            exit = Exit::Code(FAILED);
        }
    }
    store.free_unused(&uses_image)?;
    Ok(exit)
}

/// Reads a value as `--image` does. An archive that was run by its path has that as its name, and
/// may have been deleted since.
fn stored_name(store: &Store, given: &Path) -> ImageName {
    let path = given.canonicalize().or_else(|_| std::path::absolute(given));
    let of_archive = ImageName::of_archive(path.as_deref().unwrap_or(given));
    match ImageName::parse(&given.to_string_lossy()) {
        Ok(name) if store.has_name(&name) || !store.has_name(&of_archive) => name,
        _ => of_archive,
    }
}

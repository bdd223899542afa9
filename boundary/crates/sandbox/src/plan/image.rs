//! Plans what a sandbox adds to an image: the kernel's folders, and the files that name the network.

use std::path::{Path, PathBuf};

use super::{hidden, resolver, system};
use crate::config::{Config, ImageRoot, KeptRole, Network, ProtectedFiles};
use crate::error::{Error, Result};
use crate::layout::{Entry, ImageLayout, Layout, View};

/// Libraries read the number and the kind of the processors here. The rest of `/sys` stays hidden.
const PROCESSORS: &str = "/sys/devices/system/cpu";
/// Apt checks that it has really become the user under which it downloads.
const APT_STAYS_ROOT: &str = "APT::Sandbox::User \"root\";\n";

/// Plans an image with nothing of the host in it.
pub(super) fn layout(
    config: &Config,
    image: &ImageRoot,
    protected: &ProtectedFiles,
) -> Result<Layout> {
    let mut layout = Layout::default();
    system::add_devices(&mut layout);
    layout.add("/proc", View::ReadOnly);
    let mut additions = vec![
        Entry::new("/dev", View::Folder),
        Entry::new("/proc", View::Folder),
        Entry::new(PROCESSORS, View::Folder),
    ];
    if Path::new(PROCESSORS).is_dir() {
        layout.add(PROCESSORS, View::ReadOnly);
    }
    additions.extend(name_files(&image.etc, config.network));
    if !image.has_id_range
        && let Some(folder) = &image.apt_settings
    {
        let file = folder.join("boundary-single-id");
        additions.push(Entry::new(file, View::File(APT_STAYS_ROOT.into())));
    }
    if image.is_plain_folder && !(image.has_path)("/tmp".as_ref()) {
        layout.add("/tmp", View::SharedTmpfs);
    }
    layout.add(&config.paths.cwd, View::Folder);

    for path in hidden_paths(config, image, protected)? {
        if config.paths.cwd.starts_with(&path) {
            return Err(Error::HidesWorkingDirectory(path));
        }
        layout.add(path, View::Hidden);
    }
    if config.workspace_folders.is_some() {
        layout.has_workspace = true;
        layout.kept.insert("/".into(), KeptRole::Image);
    }
    for warning in &config.paths.command.warnings {
        layout.warn(warning.clone());
    }
    let mut hidden_globs = config.hide_matching.clone();
    hidden_globs.retain(|glob| glob.is_absolute());
    layout.image = Some(ImageLayout {
        layers: image.layers.clone(),
        additions,
        hidden_globs,
        cwd: config.paths.cwd.clone(),
    });
    Ok(layout)
}

/// An image's own copies of these files describe the machine on which it was built.
fn name_files(etc: &Path, network: Network) -> [Entry; 3] {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    let (resolv_conf, hosts) = if network == Network::Host {
        let read = |path| std::fs::read(path).unwrap_or_default();
        (read("/etc/resolv.conf"), read("/etc/hosts"))
    } else {
        let hosts = resolver::local_entries("::1 localhost ip6-localhost ip6-loopback", &host);
        (resolver::resolv_conf(&host).into(), hosts.into())
    };
    [
        Entry::new(etc.join("resolv.conf"), View::File(resolv_conf)),
        Entry::new(etc.join("hosts"), View::File(hosts)),
        Entry::new(etc.join("hostname"), View::File(format!("{host}\n").into())),
    ]
}

/// Returns the paths of the image that are to be hidden.
fn hidden_paths(
    config: &Config,
    image: &ImageRoot,
    protected: &ProtectedFiles,
) -> Result<Vec<PathBuf>> {
    let mut paths = config.hide.clone();
    paths.retain(|path| hidden::is_in_image(path, config));
    // A folder of the user's may hold anything, even our own files.
    if image.is_plain_folder
        && let [folder] = &image.layers[..]
    {
        let mut on_host = hidden::resolve(config, None)?;
        for path in &protected.hidden {
            on_host.extend(path.canonicalize());
        }
        for path in on_host {
            paths.extend(hidden::path_inside_root(&path, folder));
        }
    }
    Ok(paths)
}

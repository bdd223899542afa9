//! Resolves a path of the host name by name, to learn which links it depends on.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use boundary_sys::path::MAX_LINKS;

/// The way from a path to a file that exists.
pub(super) struct Route {
    /// The links in the order in which they are followed.
    pub(super) links: Vec<Link>,
    /// The route enters these folders and leaves them again by `..`, so they must exist.
    pub(super) detours: Vec<PathBuf>,
    /// The real path of the file.
    pub(super) end: PathBuf,
}

pub(super) struct Link {
    /// The link's own place. No other link leads to it.
    pub(super) path: PathBuf,
    /// The target as it is written.
    pub(super) target: PathBuf,
}

/// Finds routes, and asks the kernel only once about the folders that they share.
#[derive(Default)]
pub(super) struct Resolver {
    not_links: BTreeSet<OsString>,
}

impl Resolver {
    /// Returns the route of an absolute path, or `None` if it leads nowhere on the host.
    pub(super) fn route(&mut self, path: &Path) -> Option<Route> {
        let mut route = Route {
            links: Vec::new(),
            detours: Vec::new(),
            end: "/".into(),
        };
        let mut names: Vec<OsString> = path.iter().rev().map(Into::into).collect();
        while let Some(name) = names.pop() {
            if name == ".." {
                route.detours.push(route.end.clone());
                route.end.pop();
                continue;
            }
            if name == "." {
                continue;
            }
            route.end.push(name);
            if self.not_links.contains(route.end.as_os_str()) {
                continue;
            }
            match route.end.read_link() {
                Ok(target) if route.links.len() < MAX_LINKS => {
                    names.extend(target.iter().rev().map(Into::into));
                    let path = route.end.clone();
                    route.links.push(Link { path, target });
                    route.end.pop();
                }
                Err(error) if error.kind() == ErrorKind::InvalidInput => {
                    self.not_links.insert(route.end.clone().into());
                }
                _ => return None,
            }
        }
        Some(route)
    }
}

//! Plans what the files in `/etc` need in order to work inside the sandbox.

use std::path::Path;

use crate::config::{Config, Network};
use crate::layout::{Layout, View};

pub(super) fn add_entries(layout: &mut Layout, config: &Config) {
    if config.network == Network::Host && config.root.is_none() {
        show_resolver_target(layout);
    }
}

/// Shows the file that `/etc/resolv.conf` links to. It often lies in `/run`, which is replaced.
fn show_resolver_target(layout: &mut Layout) {
    let resolver = Path::new("/etc/resolv.conf");
    if resolver.is_symlink()
        && let Ok(target) = resolver.canonicalize()
    {
        layout.add(target, View::ReadOnly);
    }
}

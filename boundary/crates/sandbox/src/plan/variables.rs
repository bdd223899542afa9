//! Shows what the command's variables name, where that lies in a replaced folder.

use std::path::{Path, PathBuf};

use super::installations;
use super::programs::show_program;
use super::reveal::{Revealer, is_named, read_start};
use super::toolchains::TOOLCHAIN_VARIABLES;

/// A bundle of certificates may be this large. The usual one has 200 KiB.
const MAX_BUNDLE_BYTES: usize = 8 << 20;
/// A folder of certificates may have this many entries.
const MAX_CERTIFICATES: usize = 1024;

/// These name files or folders of certificate authorities.
const AUTHORITIES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NIX_SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "HTTPLIB2_CA_CERTS",
    "PIP_CERT",
    "CONDA_SSL_VERIFY",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "npm_config_cafile",
    "YARN_HTTPS_CA_FILE_PATH",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CAPATH",
    "GIT_PROXY_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "BUNDLE_SSL_CA_CERT",
    "COMPOSER_CAFILE",
    "HEX_CACERTS_PATH",
    "PERL_LWP_SSL_CA_FILE",
];
/// These name an installation whose programs are in its `bin`.
const PREFIXES: &[&str] = &["VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT"];
/// These name a program, perhaps with arguments.
const PROGRAMS: &[&str] = &[
    "CC",
    "CXX",
    "CPP",
    "FC",
    "AR",
    "AS",
    "LD",
    "NM",
    "RANLIB",
    "STRIP",
    "PKG_CONFIG",
    "RUSTC",
    "RUSTDOC",
    "RUSTC_WRAPPER",
    "RUSTC_WORKSPACE_WRAPPER",
    "PROTOC",
    "CONDA_EXE",
    "UV_PYTHON",
];
/// These list places in which tools look for libraries and data.
const SEARCH_PATHS: &[&str] = &[
    "LD_LIBRARY_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "PKG_CONFIG_PATH",
    "PKG_CONFIG_LIBDIR",
    "CMAKE_PREFIX_PATH",
    "CMAKE_TOOLCHAIN_FILE",
    "LIBCLANG_PATH",
    "OPENSSL_DIR",
    "CUDA_HOME",
    "ANDROID_HOME",
    "DOTNET_ROOT",
    "PYTHONPATH",
    "PYTHONHOME",
    "NODE_PATH",
    "CLASSPATH",
    "PERL5LIB",
    "RUBYLIB",
    "GEM_PATH",
    "LOCPATH",
    "LOCALE_ARCHIVE",
    "TZDIR",
    "TERMINFO",
    "TERMINFO_DIRS",
];
/// A folder with one of these names holds libraries or the system's data, and not the user's.
const LIBRARY_FOLDERS: &[&str] = &[
    "lib",
    "lib32",
    "lib64",
    "include",
    "pkgconfig",
    "site-packages",
    "node_modules",
    "perl5",
    "locale",
    "zoneinfo",
    "terminfo",
    ".terminfo",
];
/// These say where a build puts what the user wants to keep.
const OUTPUTS: &[&str] = &["CARGO_TARGET_DIR", "GOBIN", "UV_PROJECT_ENVIRONMENT"];

/// Returns the names of the variables that point to the host's files, and whose files a sandbox
/// shows or warns of. They mean nothing in another root.
pub fn host_path_variables() -> impl Iterator<Item = &'static str> {
    let lists = [AUTHORITIES, PREFIXES, PROGRAMS, SEARCH_PATHS, OUTPUTS];
    let toolchains = TOOLCHAIN_VARIABLES.iter().map(|&(name, ..)| name);
    lists.into_iter().flatten().copied().chain(toolchains)
}

pub(super) fn add_entries(revealer: &mut Revealer) {
    for (name, path) in paths_in(revealer, PREFIXES) {
        installations::show_folder(revealer, &path.join("bin"), name);
    }
    for (_, words) in paths_in(revealer, PROGRAMS) {
        for word in words.to_string_lossy().split_whitespace() {
            if word.starts_with('/') {
                show_program(revealer, Path::new(word));
            }
        }
    }
    for (name, path) in paths_in(revealer, SEARCH_PATHS) {
        revealer.show_or_warn(&path, name, |real| is_named(real, LIBRARY_FOLDERS));
    }
    for (name, path) in paths_in(revealer, AUTHORITIES) {
        show_authorities(revealer, name, &path);
    }
    // The value is a zone's name or a file, and may start with a colon.
    for (name, path) in paths_in(revealer, &["TZ"]) {
        revealer.show_or_warn(&path, name, |real| {
            read_start(real, 4).is_some_and(|start| start == b"TZif")
        });
    }
    for (name, path) in paths_in(revealer, OUTPUTS) {
        // The folder need not exist yet.
        if let Some(route) = path.ancestors().find_map(|folder| revealer.route(folder))
            && revealer.is_replaced(&route.end)
        {
            revealer.layout.warn(format!(
                "{name} is {path:?}, where writes are thrown away; to keep them, add --write {path:?}"
            ));
        }
    }
}

/// Returns the absolute paths in the values of these variables, which are lists like `PATH`.
fn paths_in(revealer: &Revealer, names: &[&'static str]) -> Vec<(&'static str, PathBuf)> {
    let mut paths = Vec::new();
    for &name in names {
        if let Some(value) = revealer.paths.command.inherited_variable(name) {
            let listed = std::env::split_paths(value).filter(|path| path.is_absolute());
            paths.extend(listed.map(|path| (name, path)));
        }
    }
    paths
}

/// Shows a bundle, or each certificate in a folder. Keys often lie in the same folder.
fn show_authorities(revealer: &mut Revealer, name: &str, path: &Path) {
    let Some(route) = revealer.route(path) else {
        return;
    };
    let is_systems = revealer.layout.view_of(&route.end).is_none();
    let entries = match route.end.read_dir() {
        Ok(entries) if !is_systems => entries,
        _ => {
            revealer.show_or_warn(path, name, holds_only_certificates);
            return;
        }
    };
    for (count, entry) in entries.flatten().enumerate() {
        if count == MAX_CERTIFICATES {
            revealer.warn(name, &route.end, path);
            return;
        }
        let file = path.join(entry.file_name());
        if holds_only_certificates(&file)
            && !revealer.show_or_warn(&file, name, holds_only_certificates)
        {
            return;
        }
    }
}

fn holds_only_certificates(file: &Path) -> bool {
    read_start(file, MAX_BUNDLE_BYTES).is_some_and(|bytes| {
        let text = String::from_utf8_lossy(&bytes);
        bytes.len() < MAX_BUNDLE_BYTES
            && text.contains("CERTIFICATE-----")
            && !text.contains("PRIVATE KEY")
    })
}

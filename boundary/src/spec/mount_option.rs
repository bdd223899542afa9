//! The value of `--mount`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use boundary_sandbox::{Access, Mount};
use serde::Deserialize;

use super::option_types::OptionValue;

const FORM: &str = "write HOST:INSIDE, HOST:INSIDE:ro or HOST:INSIDE:overlay, where INSIDE is an \
                    absolute path";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct MountOption(pub(super) Mount);

impl MountOption {
    /// The text is read from its end, so the host's path may have colons in it.
    pub(super) fn parse(text: OsString) -> Result<Self, &'static str> {
        let (paths, access) = match split_at_last_colon(text.as_bytes()) {
            Some((paths, b"ro")) => (paths, Access::Read),
            Some((paths, b"rw")) => (paths, Access::Write),
            Some((paths, b"overlay")) => (paths, Access::Overlay),
            _ => (text.as_bytes(), Access::Write),
        };
        let (host, inside) = split_at_last_colon(paths).ok_or(FORM)?;
        let inside: PathBuf = Path::new(OsStr::from_bytes(inside)).components().collect();
        if host.is_empty() || !inside.is_absolute() {
            return Err(FORM);
        }
        if inside.components().any(|part| part == Component::ParentDir) {
            return Err("write the path inside without `..`");
        }
        if inside == Path::new("/") || inside == Path::new("/dev") || inside.starts_with("/proc") {
            return Err("nothing can be mounted at /, at /dev or in /proc; for a root, use --root");
        }
        Ok(Self(Mount {
            host: OsStr::from_bytes(host).into(),
            inside,
            access,
        }))
    }
}

fn split_at_last_colon(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let colon = text.iter().rposition(|&byte| byte == b':')?;
    Some((&text[..colon], &text[colon + 1..]))
}

impl TryFrom<String> for MountOption {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(text.into())
    }
}

impl OptionValue for MountOption {
    fn host_path(&mut self) -> Option<&mut PathBuf> {
        Some(&mut self.0.host)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_is_read_from_its_end() {
        for (text, host, inside, access) in [
            (".:/work", ".", "/work", Access::Write),
            ("a:b:/c/:ro", "a:b", "/c", Access::Read),
            ("/ro:/overlay:overlay", "/ro", "/overlay", Access::Overlay),
        ] {
            let (host, inside) = (host.into(), inside.into());
            let expected = MountOption(Mount {
                host,
                inside,
                access,
            });
            assert_eq!(MountOption::parse(text.into()), Ok(expected));
        }
        for bad in [
            "",
            "/a",
            ":/a",
            "a:b",
            "a:/b:z",
            "a:ro",
            "a:/",
            "a:/b/..",
            "a:/proc/1",
        ] {
            assert!(MountOption::parse(bad.into()).is_err(), "{bad}");
        }
    }
}

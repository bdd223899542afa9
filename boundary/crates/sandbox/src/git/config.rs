//! Reads a git configuration file and the files that it includes, within fixed limits.
//!
//! Every `includeIf` is followed whether or not its condition holds, because a command can change
//! the branch, or make another repository, after the sandbox has been planned.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(super) use boundary_git::config::Setting;
use boundary_git::config::parse;
use rustix::fs::{Mode, OFlags};

/// A file and all that it includes may hold this many bytes together.
const MAX_BYTES: u64 = 1 << 20;
/// A file may include this many others, directly or not.
const MAX_INCLUDES: usize = 256;
/// Git itself refuses includes that are nested deeper than this.
const MAX_DEPTH: usize = 10;

/// A configuration file. One that does not exist has neither entries nor an error.
#[derive(Debug)]
pub(super) struct ConfigFile {
    /// The path by which git opens the file. Its links are not resolved.
    pub(super) path: PathBuf,
    pub(super) entries: Vec<Entry>,
    /// The user who owns the file, if it could be read.
    pub(super) owner: Option<u32>,
    /// This says why some or all of the file's entries are missing.
    pub(super) error: Option<io::Error>,
}

#[derive(Debug)]
pub(super) enum Entry {
    Setting(Setting),
    Include {
        /// The subsection of an `includeIf` is its condition, such as `gitdir:~/work/`.
        setting: Setting,
        file: ConfigFile,
    },
}

impl ConfigFile {
    /// Reads the file at `path` with its includes, in whose paths `~` stands for `home`.
    pub(super) fn read(path: &Path, home: &Path) -> Self {
        let mut reader = Reader {
            home,
            bytes_left: MAX_BYTES,
            includes_left: MAX_INCLUDES,
        };
        reader.read(path, 0)
    }

    fn empty(path: PathBuf) -> Self {
        Self {
            path,
            entries: Vec::new(),
            owner: None,
            error: None,
        }
    }

    /// Returns this file and every file that it includes, whether or not they exist.
    pub(super) fn files(&self) -> Vec<&Self> {
        let mut files = vec![self];
        for entry in &self.entries {
            if let Entry::Include { file, .. } = entry {
                files.extend(file.files());
            }
        }
        files
    }

    /// Returns the settings of this file alone. Git finds a repository's layout in these.
    pub(super) fn own_settings(&self) -> impl Iterator<Item = &Setting> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Setting(setting) => Some(setting),
            Entry::Include { .. } => None,
        })
    }

    /// Returns every setting that can apply under some condition, in the order that git reads them.
    pub(super) fn possible_settings(&self) -> Vec<&Setting> {
        let mut settings = Vec::new();
        for entry in &self.entries {
            match entry {
                Entry::Setting(setting) => settings.push(setting),
                Entry::Include { file, .. } => settings.extend(file.possible_settings()),
            }
        }
        settings
    }
}

struct Reader<'a> {
    home: &'a Path,
    bytes_left: u64,
    includes_left: usize,
}

impl Reader<'_> {
    fn read(&mut self, path: &Path, depth: usize) -> ConfigFile {
        let mut file = ConfigFile::empty(path.into());
        file.error = self.read_entries(&mut file, depth).err();
        file
    }

    fn read_entries(&mut self, file: &mut ConfigFile, depth: usize) -> io::Result<()> {
        let Some(Contents { text, owner }) = read_bounded(&file.path, self.bytes_left)? else {
            return Ok(());
        };
        file.owner = Some(owner);
        if depth > MAX_DEPTH {
            let reason = format!("includes are nested more than {MAX_DEPTH} deep");
            return Err(io::Error::other(reason));
        }
        self.bytes_left -= text.len() as u64;
        let (settings, bad_line) = parse(&text);
        for setting in settings {
            file.entries.push(self.entry(setting, &file.path, depth)?);
        }
        match bad_line {
            Some(line) => Err(io::Error::other(format!("line {line} is not valid"))),
            None => Ok(()),
        }
    }

    /// Follows the setting if it is an include. `origin` is the file that holds it.
    fn entry(&mut self, setting: Setting, origin: &Path, depth: usize) -> io::Result<Entry> {
        let is_conditional =
            setting.section == "includeif" && setting.subsection.is_some() && setting.key == "path";
        if !is_conditional && !setting.is("include", "path") {
            return Ok(Entry::Setting(setting));
        }
        if self.includes_left == 0 {
            let reason = format!("there are more than {MAX_INCLUDES} includes");
            return Err(io::Error::other(reason));
        }
        self.includes_left -= 1;
        let written = setting.value.clone().unwrap_or_default();
        let file = match expand_path(&written, self.home) {
            Some(path) => self.read(&origin.parent().unwrap_or(origin).join(path), depth + 1),
            None => ConfigFile {
                error: Some(io::Error::other("its path cannot be expanded")),
                ..ConfigFile::empty(written.into())
            },
        };
        Ok(Entry::Include { setting, file })
    }
}

/// Expands `~` and `~user` as git does in a setting that is a path. A relative path stays relative.
///
/// It returns `None` for an unknown user, and for `%(prefix)/`, which only git itself knows.
pub(super) fn expand_path(value: &OsStr, home: &Path) -> Option<PathBuf> {
    let bytes = value.as_bytes();
    if bytes.starts_with(b"%(prefix)/") {
        return None;
    }
    let Some(rest) = bytes.strip_prefix(b"~") else {
        return Some(value.into());
    };
    let slash = rest.iter().position(|&byte| byte == b'/');
    let (user, rest) = rest.split_at(slash.unwrap_or(rest.len()));
    let mut path = match user {
        b"" => home.as_os_str().to_owned(),
        _ => home_of(user)?.into_os_string(),
    };
    path.push(OsStr::from_bytes(rest));
    Some(path.into())
}

fn home_of(user: &[u8]) -> Option<PathBuf> {
    let accounts = std::fs::read("/etc/passwd").ok()?;
    for line in accounts.split(|&byte| byte == b'\n') {
        let mut fields = line.split(|&byte| byte == b':');
        if fields.next() == Some(user) {
            return Some(OsStr::from_bytes(fields.nth(4)?).into());
        }
    }
    None
}

/// What was read from a file.
pub(super) struct Contents {
    pub(super) text: Vec<u8>,
    /// The user who owns the very file that was read.
    pub(super) owner: u32,
}

/// Reads a regular file of up to `limit` bytes, or returns `None` if nothing is at `path`.
///
/// It opens no FIFO, which would block, and no device. `/dev/null` counts as missing.
pub(super) fn read_bounded(path: &Path, limit: u64) -> io::Result<Option<Contents>> {
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => {}
        Ok(_) if path.canonicalize()? == Path::new("/dev/null") => return Ok(None),
        Ok(_) => return Err(io::Error::other("it is not a regular file")),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Err(error) => return Err(error),
    }
    // A FIFO may have taken the file's place since it was looked at.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if metadata.len() > limit {
        let reason = format!("it is larger than the {limit} bytes that can be read");
        return Err(io::Error::other(reason));
    }
    let mut text = Vec::with_capacity(metadata.len() as usize);
    file.take(metadata.len()).read_to_end(&mut text)?;
    let owner = metadata.uid();
    Ok(Some(Contents { text, owner }))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rustix::fs::{CWD, FileType, mknodat};
    use tempfile::TempDir;

    use super::*;

    fn read(files: &[(&str, &str)]) -> (TempDir, ConfigFile) {
        let home = TempDir::new().unwrap();
        mknodat(CWD, home.path().join("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
        for (name, text) in files {
            fs::write(home.path().join(name), text).unwrap();
        }
        let config = ConfigFile::read(&home.path().join("config"), home.path());
        (home, config)
    }

    fn first_error(config: &ConfigFile) -> String {
        let files = config.files();
        let error = files.iter().find_map(|file| file.error.as_ref());
        error.unwrap().to_string()
    }

    #[test]
    fn includes_are_listed_whatever_their_condition_and_whether_or_not_they_exist() {
        let (home, config) = read(&[
            ("config", "[includeIf \"onbranch:x\"]path=~/a\n[s]last"),
            ("a", "[s]first\n[include]path=missing"),
        ]);
        let paths: Vec<_> = config.files().iter().map(|f| f.path.clone()).collect();
        assert_eq!(
            paths,
            ["config", "a", "missing"].map(|name| home.path().join(name))
        );
        let keys: Vec<_> = config.possible_settings().iter().map(|s| &s.key).collect();
        assert_eq!(keys, ["first", "last"]);
        assert_eq!(config.own_settings().count(), 1);
    }

    #[test]
    fn reading_is_bounded() {
        for (text, reason) in [
            ("[include]path=fifo".into(), "not a regular file"),
            ("[include]path=/dev/zero".into(), "not a regular file"),
            ("[include]path=config".into(), "more than 10 deep"),
            ("[include]path=config\n".repeat(9), "more than 256 includes"),
            ("#".repeat(1 << 21), "larger than"),
            ("[a]\nb = \"open\nc".into(), "line 2 is not valid"),
        ] {
            let error = first_error(&read(&[("config", &text)]).1);
            assert!(error.contains(reason), "{error}");
        }
    }
}

//! Tells which paths the host's git ignores.
//!
//! Only the host's rules count. A command could otherwise hide a change by ignoring it.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use boundary_git::index;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};

use super::host_git::GitOnHost;
use crate::error::Result;
use crate::files::Tree;
use crate::layer::MAX_INDEX_BYTES;

const MAX_RULE_BYTES: u64 = 16 << 20;

/// The rules that apply in one folder.
#[derive(Clone, Default)]
pub(super) struct IgnoreRules {
    repository: Option<Rc<Repository>>,
    /// The rules of the deepest folder come last.
    files: Vec<Rc<RuleFile>>,
    /// Nothing in an ignored folder can be brought back by a rule.
    is_folder_ignored: bool,
}

struct RuleFile {
    folder: PathBuf,
    patterns: Vec<Pattern>,
}

struct Repository {
    work_tree: PathBuf,
    git_folder: Option<PathBuf>,
    /// The index is read only once a rule has matched.
    tracked: OnceCell<BTreeSet<Vec<u8>>>,
}

impl IgnoreRules {
    /// Returns the rules in a real folder, from the settings that apply there.
    pub(super) fn of(folder: &Path, settings: &GitOnHost) -> Result<Self> {
        let Some(work_tree) = &settings.work_tree else {
            return Ok(Self::default());
        };
        let mut rules = Self {
            repository: Some(Rc::new(Repository {
                work_tree: work_tree.clone(),
                git_folder: settings.git_folder.clone(),
                tracked: OnceCell::new(),
            })),
            ..Self::default()
        };
        for file in &settings.exclude_files {
            let real = file.canonicalize().unwrap_or_default();
            if let (Some(parent), Some(name)) = (real.parent(), real.file_name())
                && let Some(parent) = Tree::open(parent)?
            {
                rules.add_file(work_tree, parent.read(name, MAX_RULE_BYTES)?);
            }
        }
        let Some(tree) = Tree::open(work_tree)? else {
            return Ok(rules);
        };
        rules.add_file(work_tree, tree.read(".gitignore", MAX_RULE_BYTES)?);
        let mut inside = PathBuf::new();
        for name in folder.strip_prefix(work_tree).into_iter().flatten() {
            inside.push(name);
            rules = rules.enter(&tree, &inside)?;
        }
        Ok(rules)
    }

    /// Returns the rules in a subfolder, which has this path in the host's tree.
    pub(super) fn enter(&self, host: &Tree, path: &Path) -> Result<Self> {
        let mut rules = self.clone();
        if self.repository.is_none() || self.is_folder_ignored {
            return Ok(rules);
        }
        let folder = host.path.join(path);
        rules.is_folder_ignored = self.matches(&folder, true);
        if !rules.is_folder_ignored {
            rules.add_file(&folder, host.read(path.join(".gitignore"), MAX_RULE_BYTES)?);
        }
        Ok(rules)
    }

    fn add_file(&mut self, folder: &Path, text: Option<Vec<u8>>) {
        if let Some(text) = text {
            let lines = gix_ignore::parse(&text, false);
            self.files.push(Rc::new(RuleFile {
                folder: folder.into(),
                patterns: lines.map(|(pattern, ..)| pattern).collect(),
            }));
        }
    }

    pub(super) fn ignores_all(&self) -> bool {
        self.is_folder_ignored
    }

    /// Returns whether git ignores an entry of this folder, given by its absolute path.
    pub(super) fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let Some(repository) = &self.repository else {
            return false;
        };
        (self.is_folder_ignored || self.matches(path, is_folder)) && !repository.tracks(path)
    }

    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        for file in self.files.iter().rev() {
            let relative = relative_bytes(path, &file.folder);
            let name_start = relative.iter().rposition(|&byte| byte == b'/');
            for pattern in file.patterns.iter().rev() {
                if pattern.matches_repo_relative_path(
                    relative.into(),
                    name_start.map(|slash| slash + 1),
                    Some(is_folder),
                    Case::Sensitive,
                    wildmatch::Mode::NO_MATCH_SLASH_LITERAL,
                ) {
                    return !pattern.is_negative();
                }
            }
        }
        false
    }
}

impl Repository {
    /// Returns whether the index has this path, or something below it.
    fn tracks(&self, path: &Path) -> bool {
        let tracked = self
            .tracked
            .get_or_init(|| self.read_indexes().unwrap_or_default());
        let relative = relative_bytes(path, &self.work_tree);
        let as_folder = [relative, b"/"].concat();
        let first_below = tracked.range(as_folder.clone()..).next();
        tracked.contains(relative) || first_below.is_some_and(|path| path.starts_with(&as_folder))
    }

    fn read_indexes(&self) -> Option<BTreeSet<Vec<u8>>> {
        let folder = Tree::open(self.git_folder.as_ref()?).ok()??;
        let mut tracked = BTreeSet::new();
        for name in folder.list("").ok()? {
            // A split index keeps most of its entries in a shared one.
            if (name == "index" || name.as_bytes().starts_with(b"sharedindex."))
                && let Ok(Some(bytes)) = folder.read(&name, MAX_INDEX_BYTES)
                && let Some(hash_size) = index::hash_size(&bytes)
            {
                index::for_each_entry(&bytes, hash_size, |entry| {
                    tracked.insert(entry.path.to_vec());
                });
            }
        }
        Some(tracked)
    }
}

fn relative_bytes<'a>(path: &'a Path, folder: &Path) -> &'a [u8] {
    let relative = path.strip_prefix(folder).unwrap_or(path);
    relative.as_os_str().as_bytes()
}

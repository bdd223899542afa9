//! Tests of the planner on temporary folders. They mount nothing and need no privileges.

use std::fs;
use std::os::unix::fs::symlink;

use boundary_report::SandboxMode;
use rustix::fs::{Gid, Uid};
use tempfile::TempDir;

use super::*;

/// A temporary folder with a `home`, and in it a writable working directory `home/project`.
struct Fixture {
    _folder: TempDir,
    top: PathBuf,
    config: Config,
    protected: ProtectedFiles,
    host: Host,
}

impl Fixture {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let mut fixture = Self {
            top: folder.path().canonicalize().unwrap(),
            _folder: folder,
            config: Config::empty(SandboxMode::Default),
            protected: ProtectedFiles::default(),
            host: Host::default(),
        };
        fixture.config.paths.homes = vec![fixture.folder("home")];
        fixture.work_in("home/project");
        fixture
    }

    fn work_in(&mut self, name: &str) {
        self.config.paths.cwd = self.folder(name);
        self.config.paths.writable_cwd = Some(self.path(name));
    }

    fn path(&self, name: &str) -> PathBuf {
        self.top.join(name)
    }

    fn folder(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name)).unwrap();
        self.path(name)
    }

    fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn plan(&self) -> Result<Layout> {
        let root = resolve_root(&self.config)?;
        main_layout(&self.config, root.as_deref(), &self.protected, &self.host)
    }

    /// Returns the view of the entry that wins at exactly this path.
    fn view(&self, name: &str) -> Option<View> {
        let layout = self.plan().unwrap();
        let entry = layout
            .entries()
            .iter()
            .rfind(|entry| entry.path == self.path(name))?;
        Some(entry.view.clone())
    }
}

#[test]
fn the_home_is_replaced_and_the_working_directory_is_writable() {
    let fixture = Fixture::new();
    assert_eq!(fixture.view("home"), Some(View::PrivateTmpfs));
    assert_eq!(fixture.view("home/project"), Some(View::Writable));
}

#[test]
fn a_grant_of_the_working_directory_overrides_the_default() {
    let mut fixture = Fixture::new();
    fixture.config.read = vec![fixture.path("home/project")];
    assert_eq!(fixture.view("home/project"), Some(View::ReadOnly));
}

#[test]
fn outer_entries_come_first_and_links_last() {
    let mut fixture = Fixture::new();
    let inner = fixture.folder("data/inner");
    symlink(&inner, fixture.path("link")).unwrap();
    fixture.config.read = vec![fixture.path("link")];
    fixture.config.write = vec![fixture.path("data")];

    let layout = fixture.plan().unwrap();
    let position = |name| {
        let path = fixture.path(name);
        layout
            .entries()
            .iter()
            .position(|entry| entry.path == path)
            .unwrap()
    };
    assert!(position("data") < position("data/inner"));
    assert!(position("data/inner") < position("link"));
    assert_eq!(fixture.view("link"), Some(View::Link(inner)));
}

#[test]
fn bad_paths_are_refused_with_their_role() {
    let mut fixture = Fixture::new();
    let file = fixture.file("file", "");
    fixture.config.write = vec![fixture.path("missing")];
    let error = fixture.plan().unwrap_err();
    assert!(matches!(
        error,
        Error::UnresolvedPath {
            role: PathRole::Write,
            ..
        }
    ));
    fixture.config.overlay = vec![file.clone()];
    assert!(matches!(fixture.plan(), Err(Error::InvalidOverlay(_))));
    fixture.config.root = Some(file);
    assert!(matches!(fixture.plan(), Err(Error::RootIsNotAFolder(_))));
}

#[test]
fn the_working_directory_cannot_be_hidden_but_a_folder_around_it_can() {
    let mut fixture = Fixture::new();
    fixture.config.hide = vec![fixture.path("home/project")];
    assert!(matches!(
        fixture.plan(),
        Err(Error::HidesWorkingDirectory(_))
    ));
    fixture.config.hide = vec![fixture.path("home")];
    assert_eq!(fixture.view("home"), Some(View::Hidden));
}

#[test]
fn the_folders_above_a_hidden_or_sealed_file_are_pinned() {
    let mut fixture = Fixture::new();
    fixture.config.hide = vec![fixture.file("home/project/a/b/secret", "")];
    fixture.protected.sealed = vec![fixture.file("home/project/c/events", "")];
    assert_eq!(fixture.view("home/project/a/b/secret"), Some(View::Hidden));
    assert_eq!(fixture.view("home/project/c/events"), Some(View::Sealed));
    for folder in ["home/project/a", "home/project/a/b", "home/project/c"] {
        assert_eq!(fixture.view(folder), Some(View::Pinned), "{folder}");
    }
}

#[test]
fn a_hidden_file_in_another_root_is_hidden_under_its_path_there() {
    let mut fixture = Fixture::new();
    fixture.config.root = Some(fixture.folder("root"));
    fixture.protected.hidden = vec![fixture.file("root/srv/state", "")];
    let layout = fixture.plan().unwrap();
    assert_eq!(layout.view_of(Path::new("/srv/state")), Some(&View::Hidden));
}

#[test]
fn a_host_socket_is_hidden_unless_it_is_granted() {
    let mut fixture = Fixture::new();
    fixture.host.sockets = vec![fixture.file("one", ""), fixture.file("two", "")];
    fixture.config.write = vec![fixture.path("two")];
    assert_eq!(fixture.view("one"), Some(View::Hidden));
    assert_eq!(fixture.view("two"), Some(View::Writable));
}

#[test]
fn a_toolchain_gets_an_overlay_unless_it_is_writable_and_never_shows_credentials() {
    let mut fixture = Fixture::new();
    let secret = "home/.cargo/credentials.toml";
    fixture.file(secret, "");
    assert!(matches!(
        fixture.view("home/.cargo"),
        Some(View::Overlay(_))
    ));
    assert_eq!(fixture.view(secret), Some(View::Hidden));

    fixture.config.write = vec![fixture.path("home")];
    assert_eq!(fixture.view("home/.cargo"), None);
    assert_eq!(fixture.view(secret), Some(View::Hidden));
}

#[test]
fn a_toolchain_that_links_to_the_home_is_not_shown() {
    let fixture = Fixture::new();
    symlink(".", fixture.path("home/.rustup")).unwrap();
    assert_eq!(fixture.view("home/.rustup"), None);
}

#[test]
fn another_user_gets_no_toolchain_from_the_callers_home() {
    let mut fixture = Fixture::new();
    fixture.folder("caller/.rustup");
    fixture.config.paths.homes.push(fixture.path("caller"));
    assert!(fixture.view("caller/.rustup").is_some());
    fixture.config.paths.owner = Some((Uid::from_raw(1234), Gid::from_raw(1234)));
    assert_eq!(fixture.view("caller/.rustup"), None);
}

#[test]
fn only_known_keys_are_copied_from_the_git_configuration() {
    let fixture = Fixture::new();
    fixture.file("home/.gitconfig", "[User] Name = A\n[github]\ntoken = x\n");
    let expected = View::File("[user]\n\tname = \"A\"\n".into());
    assert_eq!(fixture.view("home/.gitconfig"), Some(expected));
}

#[test]
fn git_folders_are_sealed_without_changing_the_host() {
    let fixture = Fixture::new();
    for config in [
        "home/project/.git/config",
        "home/project/.git/modules/a/b/config",
    ] {
        fixture.file(config, "");
        assert_eq!(fixture.view(config), Some(View::Sealed));
    }
    assert_eq!(fixture.view("home/project/.git"), Some(View::Pinned));
    assert_eq!(fixture.view("home/project/.git/hooks"), Some(View::Sealed));

    let mut layout = fixture.plan().unwrap();
    let absent = &layout.repositories.must_stay_absent;
    assert!(absent.iter().any(|path| path.rest.ends_with("commondir")));
    let hooks = fixture.path("home/project/.git/hooks");
    assert!(!hooks.exists());
    git::create_hooks_folders(&mut layout).unwrap();
    assert!(hooks.is_dir());
}

#[test]
fn a_git_file_is_followed_only_if_its_folder_points_back() {
    let fixture = Fixture::new();
    fixture.folder("home/main/.git/objects");
    fixture.file("home/project/.git", "gitdir: ../main/.git/worktrees/w\n");
    let back_pointer = "home/main/.git/worktrees/w/gitdir";

    fixture.file(back_pointer, "../../../../elsewhere/.git\n");
    assert_eq!(fixture.view("home/main/.git"), None);
    fixture.file(back_pointer, "../../../../project/.git\n");
    assert_eq!(fixture.view("home/main/.git"), Some(View::Writable));
}

#[test]
fn the_enclosing_repository_is_shown_unless_it_is_the_home() {
    let mut fixture = Fixture::new();
    fixture.work_in("home/project/src");
    fixture.folder("home/.git");
    assert_eq!(fixture.view("home"), Some(View::PrivateTmpfs));
    assert_eq!(fixture.view("home/project"), None);
    fixture.folder("home/project/.git");
    assert_eq!(fixture.view("home/project"), Some(View::ReadOnly));
}

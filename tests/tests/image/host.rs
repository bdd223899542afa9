//! Gives a test a home with an empty store, as each kind of user, and runs scripts there.

use std::fs;
use std::path::{Path, PathBuf};

use boundary_tests::*;
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount};

use crate::layer::{BUSYBOX, Layer, shell_layer};
use crate::layout::{Layout, TestImage};

/// Each script starts in `~/project`. `$IDS` is what the report should say of the image's ids.
const PRELUDE: &str = r#"
exec 2>&1
IMAGE=task STORE=~/.cache/boundary/images
# Compares the last output with a text. Any white space counts as one space.
printed() { same "$(tr -s ' \t\n' '   ' <~/said | sed 's/^ //; s/ $//')" "$1"; }
# Runs `boundary`, which must succeed, or else must refuse and name the culprit.
ok() { exits 0 boundary "$@"; }
refused() { culprit=$1; shift; exits 125 boundary "$@"; said "$culprit"; }
# Runs a script in $IMAGE, with $OPTIONS.
inside() { ok run --quiet ${IMAGE:+--image "$IMAGE"} $OPTIONS -- sh -ec "$1"; }
prints() { inside "$1"; printed "$2"; }
# Checks that each of these commands fails in there. A command that is missing does not count.
denied() { for command; do inside "s=0; ($command) || s=\$?; [ \$s != 0 ] && [ \$s != 127 ]"; done; }
# Runs one of busybox's tools in an image that has no program of its own.
tool() { name=$1; shift; ok run --quiet --image "$name" --mount "$BUSYBOX:/busybox:ro" -- /busybox "$@"; }
mark_of() { tool "$1" cat /mark; printed "$2"; }
count() { ls -A "$1" | wc -l; }
store_is_empty() { same "$(find $STORE -mindepth 2)" ""; }
# Checks that everything at these paths is the caller's, and that no file has a set-id bit.
all_mine() { same "$(find "$@" ! -uid "$(id -u)" -o ! -gid "$(id -g)" -o -type f -perm /6000)" ""; }
await() { until [ -e "$1" ]; do sleep 0.01; done; }
new_repository() {
    git init -q "$1"; git -C "$1" add -A
    git -C "$1" -c maintenance.auto=false -c user.name=Tester -c user.email=tester commit -qm first --allow-empty
}
"#;

/// Who runs `boundary`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Identity {
    Root,
    /// An ordinary user who has ids in `/etc/subuid` and `/etc/subgid`.
    WithRange,
    /// An ordinary user who has none.
    SingleId,
}

pub(crate) const EVERYONE: &[Identity] = &[Identity::Root, Identity::WithRange, Identity::SingleId];
/// For these, an image's other users are real.
pub(crate) const WITH_OTHER_USERS: &[Identity] = &[Identity::Root, Identity::WithRange];
/// This suits a test in which ids play no part.
pub(crate) const ANYONE: &[Identity] = &[Identity::SingleId];

pub(crate) struct Host<'ctx> {
    pub(crate) ctx: &'ctx TestContext,
    pub(crate) identity: Identity,
    /// This holds the home, if a tmpfs cannot hold an overlay's changes.
    disk: Option<tempfile::TempDir>,
}

/// Runs the test once for each of these identities, each time with a new home.
pub(crate) fn as_each(identities: &[Identity], test: impl Fn(&Host)) {
    let user_of = |identity: &Identity| match identity {
        Identity::Root => User::Root,
        _ => User::Ordinary,
    };
    let applies = |setting: Setting| {
        one_containment(setting) && identities.iter().any(|it| user_of(it) == setting.user)
    };
    only_where(applies, |ctx| {
        for identity in identities {
            if user_of(identity) != ctx.setting.user {
                continue;
            }
            eprintln!("as {identity:?}");
            match Host::set_up(ctx, *identity) {
                Ok(host) => test(&host),
                Err(reason) => skip(&reason),
            }
        }
    });
}

/// Asserts that the script succeeds, with the image `task` in the store.
pub(crate) fn check(identities: &[Identity], script: &str) {
    check_with(identities, Layer::new(), script);
}

/// Does the same with one more layer in that image.
pub(crate) fn check_with(identities: &[Identity], layer: Layer, script: &str) {
    as_each(identities, |host| {
        host.import_task([&layer]);
        host.check(script);
    });
}

fn mount_tmpfs(path: &Path, options: &str) {
    let options = std::ffi::CString::new(options).unwrap();
    mount("host", path, "tmpfs", MountFlags::empty(), &*options).unwrap();
}

impl<'ctx> Host<'ctx> {
    /// The error is a reason to skip the test.
    fn set_up(ctx: &'ctx TestContext, identity: Identity) -> Result<Self, String> {
        if !Path::new(BUSYBOX).exists() {
            return Err("busybox-static is not installed".into());
        }
        match identity {
            Identity::WithRange => id_ranges::grant(ctx)?,
            _ => id_ranges::withhold(ctx),
        }
        let home = ctx.path("home");
        fs::create_dir_all(&home).unwrap();
        let mut disk = None;
        if can_hold_layers(&ctx.folder()) {
            mount_tmpfs(&home, "mode=755");
        } else {
            let folder = disk.insert(tempfile::tempdir_in("/var/tmp").unwrap());
            if !can_hold_layers(folder.path()) {
                return Err("neither a tmpfs nor /var/tmp can hold an overlay's changes".into());
            }
            mount_bind(folder.path(), &home).unwrap();
        }
        // The sandbox's records of first use must not outlast the test.
        mount_tmpfs("/var/tmp".as_ref(), "mode=1777");
        // The limits then use their fallbacks, and leave the machine's cgroups alone.
        if Path::new("/sys/fs/cgroup").exists() {
            mount_tmpfs("/sys/fs/cgroup".as_ref(), "ro");
        }
        fs::create_dir(home.join("project")).unwrap();
        Ok(Self {
            ctx,
            identity,
            disk,
        })
    }

    /// Returns a path that starts from `~/project`.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.ctx.path("home/project").join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub(crate) fn mount_tmpfs(&self, name: &str, options: &str) {
        fs::create_dir_all(self.path(name)).unwrap();
        mount_tmpfs(&self.path(name), options);
    }

    /// Returns whether the programs are installed, and says so if the test must be skipped.
    pub(crate) fn has(&self, programs: &[&str]) -> bool {
        let missing = programs.iter().find(|name| !self.ctx.has_program(name));
        if let Some(name) = missing {
            skip(&format!("{name} is not installed"));
        }
        missing.is_none()
    }

    /// Imports an image, and leaves its archive in the home as `NAME.tar`.
    #[track_caller]
    pub(crate) fn import(&self, name: &str, image: TestImage) {
        self.write(&format!("../{name}.tar"), Layout::oci(&[image]).tar());
        let import = self.command(&format!("boundary image import ../{name}.tar"));
        assert_eq!(import.output(), format!("{name}\n"));
    }

    /// Imports the image `task`, which has these layers above a shell and the user `app`.
    #[track_caller]
    pub(crate) fn import_task<'a>(&self, layers: impl IntoIterator<Item = &'a Layer>) {
        let mut image = TestImage::of([&shell_layer()]);
        image.layers.extend(layers.into_iter().map(Layer::tar));
        self.import("task", image);
    }

    /// Prepares a command that starts in `~/project`.
    pub(crate) fn command(&self, words: &str) -> Launch<'ctx> {
        let ids = match self.identity {
            Identity::SingleId => "pretended",
            _ => "range",
        };
        self.ctx
            .unwrapped(words)
            .called_by_sh(r#"cd ~/project && exec "$@""#)
            .env("HOME", self.ctx.path("home"))
            .env("IDS", ids)
            .env("BUSYBOX", BUSYBOX)
            .env("FIXTURE", self.ctx.folder().with_file_name("bin/fixture"))
    }

    /// Asserts that the script succeeds, and returns its output.
    #[track_caller]
    pub(crate) fn check(&self, script: &str) -> String {
        let launch = self
            .command("sh -ec")
            .args([format!("{SHELL_CHECKS}{PRELUDE}{script}")]);
        let outcome = launch.finish_client();
        assert_eq!(outcome.ending, Exited(0), "{}", outcome.stdout);
        outcome.stdout
    }

    /// Starts a live boundary, whose state folder is `~/state`.
    pub(crate) fn hold(&self, options: &str) -> Run<'ctx> {
        let hold = format!("boundary hold --quiet --state ../state {options}");
        let boundary = self.command(&hold).start();
        await_that("the boundary to be live", || {
            let status = self.command("boundary status --state ../state");
            status.finish_client().ending == Exited(0)
        });
        boundary
    }
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        let _ = unmount("/var/tmp", UnmountFlags::DETACH);
        let _ = unmount(self.ctx.path("home"), UnmountFlags::DETACH);
        if let Some(disk) = &self.disk {
            // The folder's own removal fails on the modes that some tests leave.
            let mut chmod = std::process::Command::new("chmod");
            let _ = chmod.args(["-R", "u+rwx"]).arg(disk.path()).output();
        }
    }
}

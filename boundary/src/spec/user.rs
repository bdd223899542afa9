//! Resolves `--user USER[:GROUP]` as gosu does.
//!
//! `/etc/passwd` and `/etc/group` are read directly: a static binary has no NSS, and an image may
//! have no libc.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;

use boundary_supervisor::workload::{Identity, Workload};
use boundary_sys::error::Step;
use caps::{CapSet, Capability};
use rustix::process::{geteuid, getgid};

use super::c_strings::c_string;
use crate::error::{Result, refuse};

const PASSWD: &str = "/etc/passwd";
const GROUP: &str = "/etc/group";

/// The kernel reads the next number, -1, as "leave it unchanged".
const MAX_ID: u32 = u32::MAX - 1;
/// This is the kernel's `NGROUPS_MAX`.
const MAX_GROUPS: usize = 65_536;

/// Makes the workload run as `user`, with that user's groups and `HOME`.
pub(super) fn apply(user: &str, workload: &mut Workload) -> Result<()> {
    let accounts = Accounts {
        passwd: read(PASSWD)?,
        group: read(GROUP)?,
    };
    let (identity, home) = accounts.resolve(user, getgid().as_raw())?;
    let may_signal_others =
        caps::has_cap(None, CapSet::Effective, Capability::CAP_KILL).unwrap_or(false);
    if geteuid().is_root() && identity.uid != 0 && !may_signal_others {
        refuse!(
            "--user {user:?}: without CAP_KILL the command could not be stopped; grant it, or \
             set the user in the engine"
        );
    }
    workload.user = Some(identity);
    workload.set_variable(
        b"HOME",
        c_string(OsString::from_vec([b"HOME=", home].concat())),
    );
    Ok(())
}

/// Reads an account file. A missing file has no entries, so numbers work in an empty image.
fn read(path: &str) -> Result<Vec<u8>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        text => Ok(text.step_with(|| format!("read {path} for --user"))?),
    }
}

/// The contents of `/etc/passwd` and `/etc/group`.
struct Accounts {
    passwd: Vec<u8>,
    group: Vec<u8>,
}

struct User<'a> {
    name: &'a [u8],
    uid: u32,
    gid: u32,
    home: &'a [u8],
}

struct Group<'a> {
    name: &'a [u8],
    gid: u32,
    members: &'a [u8],
}

impl Accounts {
    /// Returns the identity and its home. A uid without an entry keeps `own_gid`, as it does under
    /// `docker run --user`.
    fn resolve(&self, wanted: &str, own_gid: u32) -> Result<(Identity, &[u8])> {
        let (user, group) = wanted.split_once(':').unwrap_or((wanted, ""));
        // An empty user most likely comes from an unset variable, and that must not mean "stay
        // root".
        if user.is_empty() {
            refuse!(
                "--user {wanted:?} names no user; write USER or USER:GROUP, each a name or a number"
            );
        }
        let user = self.user(user, own_gid)?;
        let (gid, groups) = match group {
            "" => (user.gid, self.memberships(user.name)?),
            group => (self.gid(group)?, Vec::new()),
        };
        let identity = Identity {
            uid: user.uid,
            gid,
            groups,
        };
        let home = if user.home.is_empty() {
            b"/"
        } else {
            user.home
        };
        Ok((identity, home))
    }

    fn user(&self, wanted: &str, own_gid: u32) -> Result<User<'_>> {
        if let Some(uid) = numeric_id(wanted)? {
            let nameless = User {
                name: b"",
                uid,
                gid: own_gid,
                home: b"",
            };
            return Ok(self
                .users()
                .find(|user| user.uid == uid)
                .unwrap_or(nameless));
        }
        match self.users().find(|user| user.name == wanted.as_bytes()) {
            Some(user) => Ok(user),
            None => refuse!(
                "--user: no user {wanted:?} in {PASSWD}; add it there, or give numbers, \
                 like 1000:1000"
            ),
        }
    }

    fn gid(&self, wanted: &str) -> Result<u32> {
        if let Some(gid) = numeric_id(wanted)? {
            return Ok(gid);
        }
        match self.groups().find(|group| group.name == wanted.as_bytes()) {
            Some(group) => Ok(group.gid),
            None => {
                refuse!("--user: no group {wanted:?} in {GROUP}; add it there, or give its number")
            }
        }
    }

    /// Returns the ids of the groups that list this user as a member.
    fn memberships(&self, name: &[u8]) -> Result<Vec<u32>> {
        let has_user = |group: &Group| {
            !name.is_empty() && split(group.members, b',').any(|member| member == name)
        };
        let gids: Vec<_> = self
            .groups()
            .filter(has_user)
            .map(|group| group.gid)
            .collect();
        if gids.len() > MAX_GROUPS {
            refuse!(
                "--user: {GROUP} has the user in over {MAX_GROUPS} groups; write USER:GROUP \
                 to take only one"
            );
        }
        Ok(gids)
    }

    fn users(&self) -> impl Iterator<Item = User<'_>> {
        entries(&self.passwd).filter_map(|[name, _, uid, gid, _, home]| {
            Some(User {
                name,
                uid: parse_id(uid)?,
                gid: parse_id(gid)?,
                home,
            })
        })
    }

    fn groups(&self) -> impl Iterator<Item = Group<'_>> {
        entries(&self.group).filter_map(|[name, _, gid, members]| {
            Some(Group {
                name,
                gid: parse_id(gid)?,
                members,
            })
        })
    }
}

/// Returns the first fields of each line that is no comment. The fields that a short line lacks are
/// empty.
fn entries<const FIELDS: usize>(text: &[u8]) -> impl Iterator<Item = [&[u8]; FIELDS]> {
    split(text, b'\n')
        .filter(|line| !line.starts_with(b"#") && !line.contains(&0))
        .map(|line| {
            let mut fields = split(line, b':');
            std::array::from_fn(|_| fields.next().unwrap_or_default())
        })
}

fn split(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    text.split(move |&byte| byte == separator)
        .map(<[u8]>::trim_ascii)
}

fn parse_id(field: &[u8]) -> Option<u32> {
    str::from_utf8(field)
        .ok()?
        .parse()
        .ok()
        .filter(|&id| id <= MAX_ID)
}

/// Parses an id that the user gave, and returns `None` for a name. Digits are always a number, so
/// that an entry whose name is `1000` cannot make that uid root.
fn numeric_id(text: &str) -> Result<Option<u32>> {
    if !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(None);
    }
    match parse_id(text.as_bytes()) {
        Some(id) => Ok(Some(id)),
        None => refuse!("--user: {text} is too large; an id is at most {MAX_ID}"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn resolve(passwd: &[u8], group: &[u8], wanted: &str) -> Result<(Identity, Vec<u8>)> {
        let accounts = Accounts {
            passwd: passwd.into(),
            group: group.into(),
        };
        accounts
            .resolve(wanted, 7)
            .map(|(identity, home)| (identity, home.into()))
    }

    #[test]
    fn a_broken_entry_never_means_root() {
        for passwd in [
            "app",
            "app:x::",
            "app:x:oops:1",
            "app:x:-1:1",
            "app:x:4294967295:1",
            "#app:x:0:0",
        ] {
            assert!(resolve(passwd.as_bytes(), b"", "app").is_err(), "{passwd}");
        }
        assert_eq!(
            resolve(b"1000:x:0:0", b"", "1000").unwrap().0,
            Identity {
                uid: 1000,
                gid: 7,
                groups: vec![]
            }
        );
    }

    #[test]
    fn the_files_are_bytes_with_any_line_ending() {
        let resolved = resolve(
            b"\napp:x:5:6:\xff:/h\xe9\r\n",
            b"a:x:8:other, app\r\nb:x:9:apple",
            "app",
        )
        .unwrap();
        assert_eq!(
            resolved,
            (
                Identity {
                    uid: 5,
                    gid: 6,
                    groups: vec![8]
                },
                b"/h\xe9".into()
            )
        );
    }

    #[test]
    fn too_many_groups_are_refused() {
        let resolve = |groups| resolve(b"app:x:5:6", &b"g:x:8:app\n".repeat(groups), "app");
        assert!(resolve(MAX_GROUPS).is_ok() && resolve(MAX_GROUPS + 1).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn a_number_is_that_uid_whatever_the_files_hold(
            text in "(([a1\u{e9}\0#,]?:){2}([01]:){0,3}[a/\0,]{0,2}\n){0,4}",
            uid in 0..3_u32,
        ) {
            let file = text.as_bytes();
            let (identity, home) = resolve(file, file, &uid.to_string()).unwrap();
            prop_assert_eq!(identity.uid, uid);
            prop_assert!(!home.is_empty() && !home.contains(&0));
        }
    }
}

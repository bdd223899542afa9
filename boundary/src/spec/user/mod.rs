//! Resolves `--user USER[:GROUP]` as gosu does.
//!
//! `/etc/passwd` and `/etc/group` are read directly: a static binary has no NSS, and an image may
//! have no libc.

mod files;
#[cfg(test)]
mod tests;

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use boundary_image::LayerStack;
use boundary_supervisor::workload::{Identity, Workload};
use caps::{CapSet, Capability};
use rustix::process::{geteuid, getgid};

use self::files::{read, read_in_image};
use super::c_strings::c_string;
use crate::error::{Result, refuse};

const PASSWD: &str = "/etc/passwd";
const GROUP: &str = "/etc/group";

/// The kernel reads the next number, -1, as "leave it unchanged".
const MAX_ID: u32 = u32::MAX - 1;
/// This is the kernel's `NGROUPS_MAX`.
const MAX_GROUPS: usize = 65_536;

/// What a value of `--user` stands for.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Account {
    identity: Identity,
    /// This is the whole of `HOME=...`.
    home_variable: CString,
}

impl Account {
    /// Looks `user` up in the files of `root`, or else in ours.
    pub(super) fn look_up(user: &str, root: Option<&Path>) -> Result<Self> {
        let accounts = Accounts {
            passwd: read(PASSWD, root)?,
            group: read(GROUP, root)?,
        };
        let (identity, home) = accounts.resolve(user, geteuid().as_raw(), getgid().as_raw())?;
        if geteuid().is_root() && identity.uid != 0 && !may_signal_others() {
            refuse!(
                "--user {user:?}: without CAP_KILL the command could not be stopped; grant it, or \
                 set the user in the engine"
            );
        }
        Ok(Self::new(identity, home))
    }

    /// Looks `user` up in the files of an image. An empty one is root.
    pub(super) fn look_up_in_image(user: &str, image: &LayerStack) -> Result<Self> {
        let accounts = Accounts {
            passwd: read_in_image(PASSWD, image)?,
            group: read_in_image(GROUP, image)?,
        };
        let user = if user.is_empty() { "0" } else { user };
        let (identity, home) = accounts.resolve(user, 0, 0)?;
        Ok(Self::new(identity, home))
    }

    fn new(identity: Identity, home: &[u8]) -> Self {
        Self {
            identity,
            home_variable: c_string(OsString::from_vec([b"HOME=", home].concat())),
        }
    }

    pub(super) fn ids(&self) -> (u32, u32) {
        (self.identity.uid, self.identity.gid)
    }

    /// Makes the workload run as this user, with its groups and `HOME`.
    pub(super) fn apply(&self, workload: &mut Workload) {
        workload.user = Some(self.identity.clone());
        workload.set_variable(b"HOME", self.home_variable.clone());
    }
}

/// Makes the workload run as `user`, who is looked up in our own files.
pub(super) fn apply(user: &str, workload: &mut Workload) -> Result<()> {
    Account::look_up(user, None)?.apply(workload);
    Ok(())
}

/// Returns the name that `/etc/passwd` has for a uid.
pub(crate) fn name_of(uid: u32) -> Option<String> {
    let accounts = Accounts {
        passwd: read(PASSWD, None).ok()?,
        group: Vec::new(),
    };
    let user = accounts.users().find(|user| user.uid == uid)?;
    String::from_utf8(user.name.into()).ok()
}

fn may_signal_others() -> bool {
    caps::has_cap(None, CapSet::Effective, Capability::CAP_KILL).unwrap_or(false)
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
    fn resolve(&self, wanted: &str, own_uid: u32, own_gid: u32) -> Result<(Identity, &[u8])> {
        let (user, group) = wanted.split_once(':').unwrap_or((wanted, ""));
        let user = match (user, group) {
            // This most likely comes from unset variables, and that must not mean "stay root".
            ("", "") => refuse!(
                "--user {wanted:?} names no user; write USER, USER:GROUP or :GROUP, each a name or \
                 a number"
            ),
            ("", _) => self.user(&own_uid.to_string(), own_gid)?,
            _ => self.user(user, own_gid)?,
        };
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
    let digits = text.strip_prefix('+').unwrap_or(text);
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(None);
    }
    match parse_id(text.as_bytes()) {
        Some(id) => Ok(Some(id)),
        None => refuse!("--user: {text} is too large; an id is at most {MAX_ID}"),
    }
}

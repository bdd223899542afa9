//! Decides which of the user's git settings enter the sandbox.
//!
//! People keep tokens under keys of their own, in any section, so only known keys are carried.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::secrets::{command_may_have_credential, has_credential, url_may_have_credential};
use crate::git::config::Setting;

/// What the value of a carried setting is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A name, a number, or one of a few words.
    Plain,
    /// The path of a file that git reads.
    File,
    /// The path of a folder from which git takes hooks.
    Folder,
    /// The path of a folder that receives a part of what is committed.
    Store,
    /// The path of another configuration file.
    Include,
    /// A name or an address that every commit publishes.
    Identity,
    /// A command line that git runs.
    Command,
    /// An alias or other free text, which is left out if it may hold a credential.
    Text,
    Url,
}

/// Each row has a section, and keys of one kind, which count in every subsection too. A switch that
/// is set to true or false is carried in each of these sections without being listed.
#[rustfmt::skip]
const CARRIED: &[(&str, Kind, &str)] = &[
    ("add", Kind::Plain, "ignoreerrors ignore-errors"),
    ("advice", Kind::Plain, ""),
    ("alias", Kind::Text, "*"),
    ("am", Kind::Plain, "keepcr threeway"),
    ("apply", Kind::Plain, "ignorewhitespace whitespace"),
    ("attr", Kind::Plain, "tree"),
    ("author", Kind::Identity, "name email"),
    ("blame", Kind::File, "ignorerevsfile"),
    ("blame", Kind::Plain, "coloring date"),
    ("branch", Kind::Plain, "autosetupmerge autosetuprebase merge mergeoptions rebase sort"),
    ("branch", Kind::Url, "pushremote remote"),
    ("checkout", Kind::Plain, "defaultremote workers"),
    ("clean", Kind::Plain, "requireforce"),
    ("clone", Kind::Plain, "defaultremotename"),
    ("color", Kind::Plain, "branch diff grep interactive status ui"),
    ("column", Kind::Plain, "branch clean status tag ui"),
    ("commit", Kind::File, "template"),
    ("commit", Kind::Plain, "cleanup gpgsign verbose"),
    ("committer", Kind::Identity, "name email"),
    ("core", Kind::Command, "editor"),
    ("core", Kind::File, "attributesfile excludesfile"),
    ("core", Kind::Folder, "hookspath"),
    ("core", Kind::Plain, "abbrev autocrlf bigfilethreshold checkroundtripencoding checkstat \
        commentchar commentstring compression createobject eol fsync fsyncmethod \
        logallrefupdates loosecompression notesref safecrlf sharedrepository whitespace"),
    ("diff", Kind::Command, "command external textconv"),
    ("diff", Kind::File, "orderfile"),
    ("diff", Kind::Plain, "algorithm colormoved colormovedws context dirstat dstprefix funcname \
        ignoresubmodules interhunkcontext renamelimit renames srcprefix submodule wordregex \
        wserrorhighlight xfuncname"),
    ("feature", Kind::Plain, ""),
    ("fetch", Kind::Plain, "output parallel recursesubmodules unpacklimit"),
    ("filter", Kind::Command, "clean process smudge"),
    ("format", Kind::File, "signaturefile"),
    ("format", Kind::Plain, "cc coverfromdescription coverletter from notes numbered \
        outputdirectory pretty signature subjectprefix suffix thread to useautobase"),
    ("gc", Kind::Command, "recentobjectshook"),
    ("gc", Kind::Plain, "aggressivedepth aggressivewindow auto autopacklimit bigpackthreshold \
        logexpiry maxcruftsize packrefs pruneexpire reflogexpire reflogexpireunreachable \
        rerereresolved rerereunresolved worktreepruneexpire"),
    ("gpg", Kind::Command, "defaultkeycommand"),
    ("gpg", Kind::File, "allowedsignersfile revocationfile"),
    ("gpg", Kind::Plain, "format mintrustlevel program"),
    ("grep", Kind::Plain, "patterntype threads"),
    ("hook", Kind::Command, "command"),
    ("hook", Kind::Plain, "event"),
    ("http", Kind::File, "sslcainfo"),
    ("http", Kind::Plain, "followredirects postbuffer sslcapath sslversion version"),
    ("http", Kind::Url, "proxy"),
    ("i18n", Kind::Plain, "commitencoding logoutputencoding"),
    ("include", Kind::Include, "path"),
    ("includeif", Kind::Include, "path"),
    ("index", Kind::Plain, "threads version"),
    ("init", Kind::Folder, "templatedir"),
    ("init", Kind::Plain, "defaultbranch defaultobjectformat defaultrefformat"),
    ("lfs", Kind::Plain, "fetchexclude fetchinclude fetchrecentcommitsdays fetchrecentrefsdays \
        pruneoffsetdays pruneremotetocheck"),
    ("lfs", Kind::Store, "storage"),
    ("lfs", Kind::Command, "clean smudge"),
    ("lfs", Kind::Url, "pushurl url"),
    ("log", Kind::Plain, "date decorate diffmerges excludedecoration"),
    ("mailinfo", Kind::Plain, "quotedcr"),
    ("mailmap", Kind::File, "file"),
    ("mailmap", Kind::Plain, "blob"),
    ("maintenance", Kind::Plain, "auto schedule strategy"),
    ("merge", Kind::Command, "driver"),
    ("merge", Kind::Plain, "conflictstyle default directoryrenames ff log name recursive \
        renamelimit renames suppressdest verbosity"),
    ("notes", Kind::Plain, "displayref mergestrategy rewritemode rewriteref"),
    ("pack", Kind::Plain, "compression deltacachesize depth packsizelimit threads window \
        windowmemory"),
    ("pretty", Kind::Text, "*"),
    ("protocol", Kind::Plain, "allow version"),
    ("pull", Kind::Plain, "ff octopus rebase twohead"),
    ("push", Kind::Plain, "default gpgsign recursesubmodules"),
    ("push", Kind::Text, "pushoption"),
    ("rebase", Kind::Plain, "backend instructionformat missingcommitscheck rebasemerges"),
    ("receive", Kind::Plain, "denycurrentbranch denydeletecurrent"),
    ("remote", Kind::Plain, "fetch push pushdefault tagopt"),
    ("remote", Kind::Url, "pushurl url"),
    ("repack", Kind::Plain, ""),
    ("rerere", Kind::Plain, ""),
    ("revert", Kind::Plain, ""),
    ("safe", Kind::Plain, "barerepository directory"),
    ("sequence", Kind::Command, "editor"),
    ("stash", Kind::Plain, ""),
    ("status", Kind::Plain, "renamelimit renames showuntrackedfiles submodulesummary"),
    ("submodule", Kind::Plain, "active branch fetchjobs fetchrecursesubmodules ignore"),
    ("submodule", Kind::Text, "update"),
    ("tag", Kind::Plain, "gpgsign sort"),
    ("tar", Kind::Plain, "umask"),
    ("trailer", Kind::Command, "cmd command"),
    ("trailer", Kind::Plain, "ifexists ifmissing key separators where"),
    ("transfer", Kind::Plain, "credentialsinurl unpacklimit"),
    ("url", Kind::Url, "insteadof pushinsteadof"),
    ("user", Kind::Identity, "email name"),
    ("user", Kind::Plain, "signingkey"),
    ("versionsort", Kind::Plain, "suffix"),
    ("worktree", Kind::Plain, ""),
];

/// This replaces a command that may hold a credential, so that git fails where it would run it.
const FAILING_COMMAND: &str = "echo >&2 'boundary: this command of your git settings may hold a \
                               credential, so the sandbox does not have it'; false";

/// Returns the kind of a setting, or `None` if its key is not carried.
pub(super) fn kind_of(setting: &Setting) -> Option<Kind> {
    let mut is_known_section = false;
    for &(section, kind, keys) in CARRIED {
        if section == setting.section {
            is_known_section = true;
            if keys == "*" || keys.split(' ').any(|key| key == setting.key) {
                return Some(kind);
            }
        }
    }
    // The file system monitor is a daemon of the host's, which the sandbox cannot reach.
    if is_known_section && is_switch(setting) && !setting.is("core", "fsmonitor") {
        return Some(Kind::Plain);
    }
    None
}

fn is_switch(setting: &Setting) -> bool {
    let Some(value) = &setting.value else {
        return true;
    };
    let means_true = ["true", "yes", "on", "1"]
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word));
    means_true || means_false(value)
}

pub(super) fn means_false(value: &OsStr) -> bool {
    ["false", "no", "off", "0", ""]
        .iter()
        .any(|word| value.eq_ignore_ascii_case(word))
}

/// A subsection that only names a folder, a branch or a driver may look like a token, but leaving
/// it out would quietly change the commit.
fn subsection_may_have_credential(setting: &Setting) -> bool {
    let subsection = String::from_utf8_lossy(setting.subsection.as_deref().unwrap_or_default());
    match setting.section.as_str() {
        "includeif" => subsection.starts_with("hasconfig:") && has_credential(&subsection),
        "branch" | "diff" | "filter" | "gc" | "hook" | "merge" => false,
        _ => url_may_have_credential(&subsection),
    }
}

/// Returns the setting as the sandbox gets it, or `None` if it stays outside.
pub(super) fn carry(setting: &Setting) -> Option<Setting> {
    let kind = kind_of(setting)?;
    if subsection_may_have_credential(setting) {
        return None;
    }
    let value = setting.value.as_deref().unwrap_or_default();
    let value = String::from_utf8_lossy(value.as_bytes());
    let is_withheld = match kind {
        Kind::File | Kind::Folder | Kind::Store | Kind::Include | Kind::Identity => false,
        Kind::Plain => has_credential(&value),
        Kind::Url => url_may_have_credential(&value),
        Kind::Command => command_may_have_credential(&value),
        // An alias that is a script, or that sets another key, can hold anything.
        Kind::Text => {
            value.starts_with(['!', '-']) || command_may_have_credential(&format!("git {value}"))
        }
    };
    let mut carried = setting.clone();
    if is_withheld {
        if kind != Kind::Command {
            return None;
        }
        carried.value = Some(FAILING_COMMAND.into());
    }
    Some(carried)
}

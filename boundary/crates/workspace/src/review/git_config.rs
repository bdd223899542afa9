//! Merges the remotes and upstreams of a workspace's git configuration into the host's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use boundary_git::config::{Setting, parse, remove_settings};
use boundary_git::harmless::is_harmless;

use crate::layer::{is_carried_setting, sorted_settings};

pub(super) struct Merge {
    /// The host's new text.
    pub(super) text: Vec<u8>,
    /// Each setting that the host would gain or lose, after a `+` or a `-`.
    pub(super) differences: Vec<String>,
}

/// The host's other settings and its comments stay. It returns `None` if git would refuse a text.
pub(super) fn merge(on_host: &[u8], in_workspace: &[u8], with_work_tree: bool) -> Option<Merge> {
    let is_carried = |setting: &Setting| {
        is_carried_setting(setting) || (with_work_tree && is_work_tree(setting))
    };
    let old = sorted_settings(on_host, is_carried)?;
    let new = sorted_settings(in_workspace, is_carried)?;
    let (old_values, new_values) = (values_by_name(&old), values_by_name(&new));
    let is_changed = |setting: &Setting| {
        let name = name_of(setting);
        is_carried(setting) && old_values.get(&name) != new_values.get(&name)
    };
    let mut text = remove_settings(on_host, is_changed)?;
    // The empty line also ends a value whose last line asks to be continued.
    if !text.is_empty() && !text.ends_with(b"\n\n") {
        text.extend(b"\n");
    }
    let mut differences = Vec::new();
    for setting in old.iter().filter(|setting| is_changed(setting)) {
        differences.push(format!("-{}", describe(setting)));
    }
    for setting in new.iter().filter(|setting| is_changed(setting)) {
        setting.write_to(&mut text);
        differences.push(format!("+{}", describe(setting)));
    }
    Some(Merge { text, differences })
}

/// Returns the configuration of a repository that is new to the host: all that is harmless.
pub(super) fn for_new_repository(in_workspace: &[u8], with_work_tree: bool) -> Option<Merge> {
    let (mut text, mut differences) = (Vec::new(), Vec::new());
    let (settings, None) = parse(in_workspace) else {
        return None;
    };
    for setting in settings
        .iter()
        .filter(|it| is_harmless(it) || (with_work_tree && is_work_tree(it)))
    {
        setting.write_to(&mut text);
        if is_carried_setting(setting) {
            differences.push(format!("+{}", describe(setting)));
        }
    }
    Some(Merge { text, differences })
}

/// Names the workspace's settings that the host's text lacks and that are never carried.
pub(super) fn withheld_part(on_host: &[u8], in_workspace: &[u8]) -> Option<String> {
    let present: BTreeSet<_> = parse(on_host).0.iter().map(Setting::to_text).collect();
    let mut names = BTreeSet::new();
    for setting in parse(in_workspace).0 {
        if !is_carried_setting(&setting) && !present.contains(&setting.to_text()) {
            names.insert(name_of(&setting).escape_debug().to_string());
        }
    }
    if names.is_empty() {
        return None;
    }
    let names = Vec::from_iter(names).join(", ");
    Some(format!(
        "only remotes and upstreams are carried, not {names}"
    ))
}

/// Returns the value of `core.worktree`, unless there are none or several.
pub(super) fn work_tree(config: &[u8]) -> Option<PathBuf> {
    match &sorted_settings(config, is_work_tree)?[..] {
        [setting] => setting.value.clone().map(PathBuf::from),
        _ => None,
    }
}

fn is_work_tree(setting: &Setting) -> bool {
    setting.is("core", "worktree")
}

fn values_by_name(settings: &[Setting]) -> BTreeMap<String, Vec<&Setting>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for setting in settings {
        values.entry(name_of(setting)).or_default().push(setting);
    }
    values
}

fn name_of(setting: &Setting) -> String {
    let Setting { section, key, .. } = setting;
    match &setting.subsection {
        Some(subsection) => format!("{section}.{}.{key}", String::from_utf8_lossy(subsection)),
        None => format!("{section}.{key}"),
    }
}

fn describe(setting: &Setting) -> String {
    match &setting.value {
        Some(value) => format!("{}={}", name_of(setting), value.to_string_lossy()),
        None => name_of(setting),
    }
}

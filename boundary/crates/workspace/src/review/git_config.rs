//! Merges the remotes and upstreams of a workspace's git configuration into the host's.

use std::collections::{BTreeMap, BTreeSet};

use boundary_git::config::{Setting, parse, remove_settings};
use boundary_git::harmless::is_harmless;

use crate::layer::{carried_settings, is_carried_setting};

pub(super) struct Merge {
    /// The host's new text.
    pub(super) text: Vec<u8>,
    /// Each setting that the host would gain or lose, after a `+` or a `-`.
    pub(super) differences: Vec<String>,
}

/// The host's other settings and its comments stay. It returns `None` if git would refuse a text.
pub(super) fn merge(on_host: &[u8], in_workspace: &[u8]) -> Option<Merge> {
    let (old, new) = (carried_settings(on_host)?, carried_settings(in_workspace)?);
    let (old_values, new_values) = (values_by_name(&old), values_by_name(&new));
    let is_changed = |setting: &Setting| {
        let name = name_of(setting);
        is_carried_setting(setting) && old_values.get(&name) != new_values.get(&name)
    };
    let mut text = remove_settings(on_host, is_changed)?;
    // The empty line also ends a value whose last line asks to be continued.
    if !text.is_empty() {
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
pub(super) fn for_new_repository(in_workspace: &[u8]) -> Option<Merge> {
    let (mut text, mut differences) = (Vec::new(), Vec::new());
    let (settings, None) = parse(in_workspace) else {
        return None;
    };
    for setting in settings.iter().filter(|setting| is_harmless(setting)) {
        setting.write_to(&mut text);
        if is_carried_setting(setting) {
            differences.push(format!("+{}", describe(setting)));
        }
    }
    Some(Merge { text, differences })
}

/// Names the workspace's settings that the host's text lacks and that are never carried.
pub(super) fn held_back(on_host: &[u8], in_workspace: &[u8]) -> Option<String> {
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

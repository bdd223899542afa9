//! Implements `boundary workspace list`.

use std::ffi::OsString;

use boundary_report::Exit;
use boundary_workspace::{ListedWorkspace, Location, quote};
use indicatif::BinaryBytes;

use crate::app::cli::progress::ProgressLine;
use crate::app::output::{Format, columns, json_line, print};
use crate::error::Result;
use crate::runtime::caller::Caller;
use crate::runtime::user_namespace::override_own_permissions;

pub(super) fn list(
    name: Option<OsString>,
    format: Format,
    line: &ProgressLine,
    caller: &Caller,
) -> Result<Exit> {
    let _ = override_own_permissions();
    let listed = match name {
        Some(name) => vec![boundary_workspace::describe(
            &Location::parse(&name)?,
            &line.progress(),
        )?],
        None => boundary_workspace::list(&line.progress())?,
    };
    line.finish();
    match format {
        Format::Json => print(json_line(&listed), caller),
        Format::Text => print(table(&listed), caller),
    }
}

fn table(listed: &[ListedWorkspace]) -> String {
    let mut rows = vec![["NAME", "STATE", "SIZE", "FOLDERS", "SNAPSHOTS"].map(String::from)];
    rows.extend(listed.iter().map(row));
    let mut text = columns(&rows);
    for error in listed.iter().flat_map(|workspace| &workspace.error) {
        text += &format!("{error}\n");
    }
    text
}

fn row(workspace: &ListedWorkspace) -> [String; 5] {
    let state = match workspace.in_use {
        _ if workspace.error.is_some() => "unreadable",
        true => "in use",
        false => "idle",
    };
    let folders: Vec<_> = workspace
        .folders
        .iter()
        .map(|it| quote(it.as_ref()))
        .collect();
    let image = workspace
        .image
        .iter()
        .map(|it| format!("image:{}", quote(it.as_ref())));
    let folders: Vec<_> = image.chain(folders).collect();
    let labels: Vec<_> = workspace
        .snapshots
        .iter()
        .map(|it| quote(it.label.as_ref()))
        .collect();
    [
        quote(workspace.name.as_ref()),
        state.into(),
        BinaryBytes(workspace.size_bytes).to_string(),
        folders.join(" "),
        labels.join(" "),
    ]
}

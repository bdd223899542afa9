//! Implements `boundary workspace diff` and `apply`.

use std::ffi::OsString;
use std::io::{BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use boundary_report::Exit;
use boundary_supervisor::writer::print_error;
use boundary_sys::error::Step;
use boundary_workspace::{
    Audience, ChangeKind, Outcome, Review, Selection, Subject, Summary, Workspace, quote,
};
use clap::{Args, ColorChoice};

use super::git_settings::{CallersGit, ImagesGit};
use super::opening::{open, open_paused};
use crate::app::cli::progress::ProgressLine;
use crate::app::output::{json_line, print};
use crate::error::{Result, refuse};
use crate::runtime::caller::Caller;
use crate::runtime::image::show_files;
use crate::spec::image::{ImageSpec, open_kept};
use crate::spec::sandbox_defaults::callers_homes;

/// A list on stderr names this many paths. The JSON has them all.
const MAX_NAMED: usize = 50;
const MAX_NAMED_IGNORED: usize = 8;

#[derive(Args, Debug, PartialEq)]
struct Scope {
    /// A workspace's name, or its folder
    name: OsString,
    /// Only these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Include what the host's git ignores
    #[arg(long)]
    all: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Args, Debug, PartialEq)]
pub(in crate::app::cli) struct Diff {
    #[command(flatten)]
    scope: Scope,
    /// Count the changed lines of each file
    #[arg(long, conflicts_with = "json")]
    stat: bool,
    /// Colour it: auto (at a terminal), always or never
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    #[arg(hide_default_value = true, hide_possible_values = true)]
    color: ColorChoice,
}

#[derive(Args, Debug, PartialEq)]
pub(in crate::app::cli) struct Apply {
    #[command(flatten)]
    scope: Scope,
    /// List the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Also replace what the host has changed
    #[arg(long)]
    force: bool,
}

impl Scope {
    fn selection(&self) -> Selection {
        Selection {
            paths: self.paths.clone(),
            includes_ignored: self.all,
        }
    }

    fn review_host(&self, workspace: &Workspace, caller: &Caller) -> Result<Review> {
        let git = CallersGit {
            homes: callers_homes(&caller.workload(Vec::new())),
        };
        Ok(Review::new(workspace, &self.selection(), &git)?)
    }

    fn review_image(&self, workspace: &Workspace, image: &ImageSpec) -> Result<Review> {
        let mut selection = self.selection();
        for path in &mut selection.paths {
            *path = Path::new("/").join(image.config().working_dir).join(&path);
        }
        let git = ImagesGit {
            top: show_files(&image.layers)?,
        };
        let review = Review::of_image(workspace, &git.top, &selection, &git)?;
        // An empty patch for a mistyped path would read as "nothing has changed".
        let summary = review.summary();
        if summary.changes.is_empty() && summary.left.is_empty() && summary.ignored_count == 0 {
            let files = image.open_files()?;
            if let Some(missing) = selection.paths.iter().find(|path| !files.has(path)) {
                refuse!("neither the image nor the workspace has {missing:?}; check the path");
            }
        }
        Ok(review)
    }
}

impl Diff {
    pub(super) fn execute(self, line: &ProgressLine, caller: &Caller) -> Result<Exit> {
        let mut workspace = open(&self.scope.name, line)?;
        let image = match self.scope.selection().subject(&workspace)? {
            Subject::Image => workspace.image().map(open_kept).transpose()?,
            Subject::Host => None,
        };
        let review = match &image {
            Some(image) => self.scope.review_image(&workspace, image)?,
            None => self.scope.review_host(&workspace, caller)?,
        };
        // A pager may take hours to read the patch.
        workspace.unlock();
        line.finish();
        if self.scope.json {
            return print(json_line(review.summary()), caller);
        }
        let mut stdout = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
        let mut too_large = Vec::new();
        if self.stat {
            boundary_workspace::write_stat(&review, &mut stdout, self.audience())?;
        } else {
            too_large = boundary_workspace::write_patch(&review, &mut stdout, self.audience())?;
        }
        stdout.flush().step("write to stdout")?;
        name_each(
            "too large for a patch, which only `apply` carries",
            too_large,
        );
        let changes = &review.summary().changes;
        if !self.stat
            && changes
                .iter()
                .any(|changed| changed.path.starts_with("../"))
        {
            print_error("some paths lie outside the first folder, which `git apply` refuses");
        }
        name_what_is_left_out(review.summary());
        name_conflicts(review.summary());
        if workspace.image().is_some() && self.scope.paths.is_empty() {
            print_error("the changes to the image are left out; name a path in it to see them");
        }
        Ok(Exit::Code(0))
    }

    fn audience(&self) -> Audience {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        match self.color {
            ColorChoice::Always => Audience::Terminal { has_colour: true },
            _ if !std::io::stdout().is_terminal() => Audience::Program,
            choice => Audience::Terminal {
                has_colour: choice == ColorChoice::Auto && !is_set("NO_COLOR") && !is_dumb,
            },
        }
    }
}

impl Apply {
    pub(super) fn execute(self, line: &ProgressLine, caller: &Caller) -> Result<Exit> {
        let (mut workspace, pause) = open_paused(&self.scope.name, line)?;
        if self.scope.selection().subject(&workspace)? == Subject::Image {
            refuse!("the changes to an image cannot be applied; take a patch of them with `diff`");
        }
        let review = self.scope.review_host(&workspace, caller)?;
        let (summary, is_refused) = if self.dry_run {
            let summary = review.summary().clone();
            let is_refused = !summary.conflicts.is_empty() && !self.force;
            (summary, is_refused)
        } else {
            match boundary_workspace::apply(&mut workspace, review, self.force)? {
                Outcome::Applied(summary, None) => (summary, false),
                Outcome::Applied(summary, Some(error)) => {
                    print_error(format_args!(
                        "warning: all was applied, but the workspace keeps its copies until the \
                         next apply: {error}"
                    ));
                    (summary, false)
                }
                Outcome::Conflicts(summary) => (summary, true),
            }
        };
        drop((pause, workspace));
        line.finish();

        if self.scope.json {
            print(json_line(&summary), caller)?;
        } else {
            let changes = list_changes(&summary);
            let is_empty = changes.is_empty();
            if self.dry_run || !is_refused {
                print(changes, caller)?;
            }
            name_what_is_left_out(&summary);
            if !self.scope.paths.is_empty() && is_empty {
                print_error("there is nothing to apply at those paths");
            }
            if is_refused {
                name_conflicts(&summary);
                print_error(
                    "nothing was applied; name only the other paths, or replace the host's changes \
                     with --force",
                );
            }
        }
        Ok(Exit::Code(u8::from(is_refused)))
    }
}

fn list_changes(summary: &Summary) -> String {
    let mut text = String::new();
    for changed in &summary.changes {
        let verb = match changed.change {
            ChangeKind::Added => "added",
            ChangeKind::Modified => "modified",
            ChangeKind::Deleted => "deleted",
        };
        text += &format!("{verb:8}  {}\n", quote(&changed.exact_path()));
    }
    for line in summary.describe_git_changes() {
        text += &format!("{:8}  {line}\n", "git");
    }
    text
}

fn name_what_is_left_out(summary: &Summary) {
    let left = summary.left.iter();
    let described = left.map(|left| format!("{}: {}", quote(left.path.as_ref()), left.reason));
    name_each("never applied", described.collect());
    if summary.ignored_count > 0 {
        let named = summary.ignored.iter().take(MAX_NAMED_IGNORED);
        let mut names = Vec::from_iter(named.map(|path| quote(path.as_ref())));
        if summary.ignored.len() > MAX_NAMED_IGNORED {
            names.push("...".into());
        }
        print_error(format_args!(
            "changed files left out because git ignores them: {} ({}); --all includes them",
            summary.ignored_count,
            names.join(", ")
        ));
    }
}

fn name_conflicts(summary: &Summary) {
    let paths = summary.conflicts.iter().map(|path| quote(path.as_ref()));
    name_each("conflict, changed on the host too", paths.collect());
}

fn name_each(what: &str, items: Vec<String>) {
    for item in items.iter().take(MAX_NAMED) {
        print_error(format_args!("{what}: {item}"));
    }
    if items.len() > MAX_NAMED {
        print_error(format_args!("{what}: {} more", items.len() - MAX_NAMED));
    }
}

//! Provides the manual's text to the tests that run its examples. The text is compiled in, because
//! a suite may run on a machine without the source.

macro_rules! pages {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../docs/", $name, ".md")))),*] };
}

/// The text of the README.
pub const README: &str = include_str!("../../README.md");

/// The text of the page that lists the others.
pub const INDEX: &str = include_str!("../../docs/README.md");

/// The name and the text of each page. A name is a path under `docs/`, without `.md`.
pub const PAGES: [(&str, &str); 31] = pages! {
    "contributing/architecture" "contributing/compatibility-checks" "contributing/conformance"
    "contributing/reliability" "contributing/stored-formats" "contributing/testing"
    "guides/agent-harness" "guides/ci-job" "guides/container-entrypoint" "guides/installing"
    "guides/migrating" "reference/compatibility" "reference/containers" "reference/containment"
    "reference/evidence" "reference/explaining" "reference/git" "reference/harnesses"
    "reference/images" "reference/limits" "reference/live" "reference/network" "reference/output"
    "reference/performance" "reference/python" "reference/rust" "reference/sandbox"
    "reference/stopping" "reference/terminal" "reference/threat-model" "reference/workspaces"
};

/// Returns the text of the page with this name.
pub fn page(name: &str) -> &'static str {
    PAGES
        .iter()
        .find(|(known, _)| *known == name)
        .expect("the manual has this page")
        .1
}

/// Returns the language and the text of each of the page's fenced code blocks.
pub fn fenced_blocks(page: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.split_once('\n'))
}

/// Returns the page's fenced code blocks in this language.
pub fn blocks(page: &'static str, language: &str) -> impl Iterator<Item = &'static str> {
    fenced_blocks(page)
        .filter(move |(found, _)| *found == language)
        .map(|(_, text)| text)
}

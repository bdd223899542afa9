//! Provides the manual's text to the tests that run its examples. The text is compiled in, because
//! a suite may run on a machine without the source.

macro_rules! pages {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../docs/", $name, ".md")))),*] };
}

/// The text of the README.
pub const README: &str = include_str!("../../README.md");

/// The name and the text of each page. A name is a path under `docs/`, without `.md`.
pub const PAGES: [(&str, &str); 27] = pages! {
    "contributing/architecture" "contributing/conformance" "contributing/reliability"
    "contributing/testing" "guides/installing" "guides/migrating" "reference/compatibility"
    "reference/containers" "reference/containment" "reference/evidence" "reference/explaining"
    "reference/git" "reference/harnesses" "reference/images" "reference/kubernetes"
    "reference/limits" "reference/live" "reference/network" "reference/output"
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

/// Returns the page's fenced code blocks in this language.
pub fn blocks(page: &'static str, language: &str) -> impl Iterator<Item = &'static str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

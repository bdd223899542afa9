//! The manual's text, for the tests that run its examples. It is compiled in, since a suite may run far from the source.

macro_rules! pages {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../docs/", $name, ".md")))),*] };
}

pub const README: &str = include_str!("../../README.md");

pub const PAGES: [(&str, &str); 21] = pages! {
    "architecture" "compatibility" "conformance" "containers" "containment" "evidence" "installing" "kubernetes" "limits" "live"
    "migrating" "output" "performance" "python" "reliability" "rust" "sandbox" "stopping" "terminal" "testing"
    "threat-model"
};

pub fn page(name: &str) -> &'static str {
    PAGES
        .iter()
        .find(|(known, _)| *known == name)
        .expect("the manual has this page")
        .1
}

/// The fenced blocks in this language.
pub fn blocks(page: &'static str, language: &str) -> impl Iterator<Item = &'static str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

//! Checks that each link in the README and the manual leads to a file, and to a heading in it.

use std::fs;
use std::path::{Path, PathBuf};

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages_in(folder: &Path) -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            pages.extend(pages_in(&path));
        } else if path.extension().is_some_and(|ending| ending == "md") {
            pages.push(path);
        }
    }
    pages
}

/// Returns the text of a page without its code blocks.
fn prose_of(page: &Path) -> String {
    let text = fs::read_to_string(page).unwrap();
    text.split("```").step_by(2).collect()
}

fn links_in(page: &Path) -> Vec<String> {
    let mut links = Vec::new();
    for rest in prose_of(page).split("](").skip(1) {
        links.push(rest.split(')').next().unwrap().to_owned());
    }
    links
}

/// Returns the anchor of each heading, spelled as GitHub does.
fn anchors_in(page: &Path) -> Vec<String> {
    let mut anchors = Vec::new();
    for heading in prose_of(page).lines().filter(|line| line.starts_with('#')) {
        let mut anchor = heading.trim_start_matches('#').trim().to_lowercase();
        anchor.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
        anchors.push(anchor.replace(' ', "-"));
    }
    anchors
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        file => page.parent().unwrap().join(file),
    };
    target.exists() && (anchor.is_empty() || anchors_in(&target).contains(&anchor.to_owned()))
}

#[test]
fn every_link_leads_somewhere() {
    let mut pages = pages_in(&repository().join("docs"));
    pages.push(repository().join("README.md"));
    let mut broken = Vec::new();
    for page in pages {
        for link in links_in(&page) {
            if !link.contains("://") && !leads_somewhere(&page, &link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn the_index_links_to_every_page() {
    let docs = repository().join("docs");
    let index = docs.join("README.md");
    let links = links_in(&index);
    for page in pages_in(&docs) {
        let is_listed = links.iter().any(|link| docs.join(link) == page);
        assert!(is_listed || page == index, "{page:?} is not in the index");
    }
}

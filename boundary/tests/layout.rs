//! Checks the rules of `docs/contributing/architecture.md` on what may use what.
//!
//! Cargo already forbids cycles between crates. These tests read the source for the rules that
//! apply to the modules inside a crate.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree, Visibility};

/// Each part of the main crate may use only the parts that come after it here.
const PARTS: [&str; 7] = [
    "client", "app", "runtime", "transfer", "state", "spec", "error",
];

/// A module's path from the root of its crate, which has the empty path.
type Module = Vec<String>;

/// For each module that has a file, the modules that it names.
type Uses = BTreeMap<Module, BTreeSet<Module>>;

/// Collects every path that a file names outside its tests.
#[derive(Default)]
struct PathCollector {
    paths: Vec<Vec<String>>,
    child_modules: Vec<String>,
    /// The paths that the file passes on with `pub use`. That alone is no use of them.
    exports: Vec<Vec<String>>,
}

impl PathCollector {
    /// Returns the child module that has this name, or that this file exports the name from.
    fn child_behind<'a>(&'a self, name: &'a String) -> Option<&'a String> {
        let export = self.exports.iter().find(|path| path.last() == Some(name));
        let child = match export {
            Some(path) => path.iter().find(|step| *step != "self")?,
            None => name,
        };
        self.child_modules.iter().find(|known| *known == child)
    }

    fn add_use_tree(&mut self, mut path: Vec<String>, tree: &UseTree) {
        match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use_tree(path, &step.tree);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use_tree(path.clone(), tree);
                }
                return;
            }
            UseTree::Name(name) => path.push(name.ident.to_string()),
            UseTree::Rename(rename) => path.push(rename.ident.to_string()),
            UseTree::Glob(_) => {}
        }
        self.paths.push(path);
    }
}

impl Visit<'_> for PathCollector {
    fn visit_item_use(&mut self, item: &ItemUse) {
        let known = self.paths.len();
        self.add_use_tree(Vec::new(), &item.tree);
        if !matches!(item.vis, Visibility::Inherited) {
            self.exports.extend(self.paths.drain(known..));
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A single name is a local one, even if a module has the same name.
        if path.segments.len() > 1 {
            let names = path.segments.iter().map(|step| step.ident.to_string());
            self.paths.push(names.collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.content.is_none() && item.ident != "tests" {
            self.child_modules.push(item.ident.to_string());
        }
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Reads the module and all below it.
fn read_modules(source: &Path, module: Module, found: &mut BTreeMap<Module, PathCollector>) {
    let stem = source.join(module.join("/"));
    let candidates = [
        stem.join("lib.rs"),
        stem.join("mod.rs"),
        stem.with_extension("rs"),
    ];
    let file = candidates.iter().find(|file| file.exists()).unwrap();
    let mut collector = PathCollector::default();
    collector.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
    for child in &collector.child_modules {
        let mut child_module = module.clone();
        child_module.push(child.clone());
        read_modules(source, child_module, found);
    }
    found.insert(module, collector);
}

fn uses_in(package: &str) -> Uses {
    let mut files = BTreeMap::new();
    read_modules(&repository().join(package).join("src"), vec![], &mut files);

    let mut uses = Uses::new();
    for (module, collector) in &files {
        for path in &collector.paths {
            let mut target = module.clone();
            for name in path {
                match name.as_str() {
                    "crate" => target.clear(),
                    "super" => drop(target.pop()),
                    "self" => {}
                    _ => match files[&target].child_behind(name) {
                        Some(child) => target.push(child.clone()),
                        None => break,
                    },
                }
            }
            if target != *module {
                uses.entry(module.clone()).or_default().insert(target);
            }
        }
    }
    uses
}

/// Counts a use between two folders as a use between the folders themselves, so that a cycle of
/// folders shows even if no cycle of files does.
fn between_siblings(uses: &Uses) -> Uses {
    let mut lifted = Uses::new();
    for (user, targets) in uses {
        for target in targets {
            let shared = user.iter().zip(target).take_while(|(a, b)| a == b).count();
            let lift = |module: &Module| module.iter().take(shared + 1).cloned().collect();
            lifted.entry(lift(user)).or_default().insert(lift(target));
        }
    }
    lifted
}

/// Returns whether a chain of uses leads from `from` to `to`.
fn leads_to(uses: &Uses, from: &Module, to: &Module) -> bool {
    let mut seen = BTreeSet::new();
    let mut pending = vec![from];
    while let Some(module) = pending.pop() {
        for target in uses.get(module).into_iter().flatten() {
            if target == to {
                return true;
            }
            if seen.insert(target) {
                pending.push(target);
            }
        }
    }
    false
}

/// Returns the folders of the product's crates, relative to the repository.
fn packages() -> Vec<String> {
    let fixed = [
        "boundary",
        "supervisor",
        "supervisor/report",
        "supervisor/sys",
    ];
    let mut packages = Vec::from(fixed.map(String::from));
    for entry in fs::read_dir(repository().join("boundary/crates")).unwrap() {
        let name = entry.unwrap().file_name();
        packages.push(format!("boundary/crates/{}", name.display()));
    }
    packages
}

#[test]
fn no_modules_use_each_other_in_a_cycle() {
    let mut cycles = Vec::new();
    for package in packages() {
        let uses = between_siblings(&uses_in(&package));
        assert!(!uses.is_empty(), "no use was found in {package}");
        for (user, targets) in &uses {
            for target in targets {
                if leads_to(&uses, target, user) {
                    let (user, target) = (user.join("::"), target.join("::"));
                    cycles.push(format!("{package}: crate::{user} uses crate::{target}"));
                }
            }
        }
    }
    assert!(cycles.is_empty(), "these form cycles: {cycles:#?}");
}

#[test]
fn each_part_uses_only_the_parts_below_it() {
    let rank = |part: &String| {
        let position = PARTS.iter().position(|known| known == part);
        position.unwrap_or_else(|| panic!("{part} has no place in the layout"))
    };
    for (user, targets) in uses_in("boundary") {
        for target in targets {
            if let (Some(upper), Some(lower)) = (user.first(), target.first()) {
                assert!(rank(upper) <= rank(lower), "{user:?} uses {target:?}");
            }
        }
    }
}

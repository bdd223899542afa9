//! Compares random layers with a plain model of the OCI rules. `BOUNDARY_TEST_SEED` varies them.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::host::*;
use crate::layer::Layer;

/// Each case has a folder of its own in one image, so that one import and one run serve them all.
const CASES: usize = 150;
const LAYERS: usize = 5;

#[derive(Clone, Debug)]
enum Node {
    Folder { mode: u32 },
    File { size: usize },
}

#[derive(Debug)]
enum Change {
    Add(Node),
    Delete,
    MakeOpaque,
}

type Tree = BTreeMap<String, Node>;

/// Returns what one layer does in a folder. A deletion may come before or after what is added.
fn random_changes(random: &mut Rng, folder: &str, depth: usize) -> Vec<(String, Change)> {
    let mut groups = Vec::new();
    if random.u8(..6) == 0 {
        groups.push(vec![(folder.into(), Change::MakeOpaque)]);
    }
    for name in ["a", "b", "c"] {
        let path = format!("{folder}/{name}");
        if random.u8(..5) == 0 {
            groups.push(vec![(path.clone(), Change::Delete)]);
        }
        match random.u8(..5) {
            0 => {
                let size = random.usize(..500);
                groups.push(vec![(path, Change::Add(Node::File { size }))]);
            }
            1 | 2 if depth < 3 => {
                let mode = 0o700 + random.u32(..0o100);
                let mut group = vec![(path.clone(), Change::Add(Node::Folder { mode }))];
                group.extend(random_changes(random, &path, depth + 1));
                groups.push(group);
            }
            _ => {}
        }
    }
    random.shuffle(&mut groups);
    groups.into_iter().flatten().collect()
}

/// Deletions apply only to the lower layers, so the model makes them first.
fn apply(tree: &mut Tree, changes: &[(String, Change)]) {
    for (path, change) in changes {
        if !matches!(change, Change::Add(Node::Folder { .. })) {
            let below = format!("{path}/");
            tree.retain(|other, _| !other.starts_with(&below));
        }
        if matches!(change, Change::Delete) {
            tree.remove(path);
        }
    }
    for (path, change) in changes {
        if let Change::Add(node) = change {
            tree.insert(path.clone(), node.clone());
        }
    }
}

fn append(mut layer: Layer, changes: &[(String, Change)]) -> Layer {
    for (path, change) in changes {
        let (folder, name) = path.rsplit_once('/').unwrap();
        layer = match *change {
            Change::Add(Node::Folder { mode }) => layer.folder(path).mode(mode),
            Change::Add(Node::File { size }) => layer.file(path, vec![b'x'; size]),
            Change::Delete => layer.file(&format!("{folder}/.wh.{name}"), ""),
            Change::MakeOpaque => layer.file(&format!("{path}/.wh..wh..opq"), ""),
        };
    }
    layer
}

#[test]
fn random_layers_add_up_as_the_model_says() {
    as_each(ANYONE, |host| {
        let seed = std::env::var("BOUNDARY_TEST_SEED").map_or(1, |text| text.parse().unwrap());
        let mut random = Rng::with_seed(seed);
        let mut layers = vec![Layer::new(); LAYERS];
        let mut expected = Vec::new();
        for case in 0..CASES {
            let mut tree = Tree::new();
            for layer in &mut layers {
                let changes = random_changes(&mut random, &format!("t/{case}"), 1);
                apply(&mut tree, &changes);
                *layer = append(std::mem::take(layer), &changes);
            }
            for (path, node) in tree {
                expected.push(match node {
                    Node::Folder { mode } => format!("{path} folder {mode:o}"),
                    Node::File { size } => format!("{path} file {size}"),
                });
            }
        }
        host.import_task(&layers);
        let listing = host.check(
            r#"
            inside 'find t -mindepth 2 -type d | xargs stat -c "%n folder %a"
                    find t -mindepth 2 ! -type d | xargs stat -c "%n file %s"'
            cat ~/said
            "#,
        );
        let mut found: Vec<_> = listing.lines().collect();
        found.sort_unstable();
        expected.sort();
        for (found, expected) in found.iter().zip(&expected) {
            assert_eq!(found, expected, "seed {seed}");
        }
        assert_eq!(found.len(), expected.len(), "seed {seed}");
    });
}

//! Measures what `--explain` adds to a real build.

use crate::stats::{Contender, interleave};
use crate::subject::Bench;
use crate::workspace::project;
use crate::workspace::tree::Tree;

const ROUNDS: usize = 5;
const PLAIN: &str = "boundary run --quiet --sandbox";
const EXPLAINED: &str = "boundary run --quiet --sandbox --explain";

pub fn measure(bench: &Bench) {
    // The build needs none of a tree's other files.
    let tree = &Tree::generate(bench, 0);
    project::generate(tree);
    let building = |wrapper| Box::new(move || project::time_build(tree, wrapper));
    let contenders: Vec<Contender<'_>> = vec![
        ("build under --explain", building(EXPLAINED)),
        ("build in a sandbox", building(PLAIN)),
    ];
    interleave(ROUNDS, contenders).print_ratio("build under --explain", "build in a sandbox");
}

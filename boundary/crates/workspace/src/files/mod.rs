//! Reads, copies and removes files that a hostile command may have made, or may still be changing.

pub(crate) mod attributes;
pub(crate) mod content;
mod node;
mod removal;
mod tree;

pub(crate) use self::node::{Kind, Node};
pub(crate) use self::removal::remove_all;
pub(crate) use self::tree::Tree;

//! Generates one kind of release asset from the program's own definitions.
//!
//! Usage: `assets man|completions|schemas FOLDER`

use std::io;
use std::path::Path;

use boundary::assets::{definition, schemas};
use clap_complete::Shell;

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let usage = || io::Error::other("usage: assets man|completions|schemas FOLDER");
    let [kind, folder] = arguments.as_slice() else {
        return Err(usage());
    };
    std::fs::create_dir_all(folder)?;
    match kind.as_str() {
        "man" => clap_mangen::generate_to(definition(), folder)?,
        "completions" => {
            for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
                clap_complete::generate_to(shell, &mut definition(), "boundary", folder)?;
            }
        }
        "schemas" => {
            for (name, text) in schemas() {
                std::fs::write(Path::new(folder).join(name), text)?;
            }
        }
        _ => return Err(usage()),
    }
    Ok(())
}

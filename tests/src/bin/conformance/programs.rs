//! Finds the programs that run in a sandbox.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boundary_tests::image::Image;

/// The programs' paths on this machine, and an image that holds a copy of each.
pub struct Programs {
    pub image: Image,
    pub boundary: PathBuf,
    pub fixture: PathBuf,
    /// The init that is tested in place of `boundary`.
    pub entrypoint: Option<Entrypoint>,
}

/// An init that `--entrypoint` names.
pub struct Entrypoint {
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

impl Programs {
    /// Finds or builds the programs. `entrypoint` is the value of `--entrypoint`.
    pub fn find(entrypoint: Option<&str>) -> Result<Self> {
        let mut image = Image::bare();
        let boundary = source_path(&image, "boundary")?;
        let fixture = source_path(&image, "fixture")?;
        // The environment may name files that are called otherwise, and `in_image` uses their
        // names.
        image = image.with_program(&boundary).with_program(&fixture);
        let entrypoint = match entrypoint {
            Some(text) => Some(Entrypoint::parse(text)?),
            None => None,
        };
        if let Some(entrypoint) = &entrypoint {
            image = image.with_program(&entrypoint.program);
        }
        Ok(Self {
            image,
            boundary,
            fixture,
            entrypoint,
        })
    }
}

/// Returns the absolute path of the file from which the image copies one of our programs.
fn source_path(image: &Image, name: &str) -> Result<PathBuf> {
    let path = image
        .source_of(name)
        .context("the bare image lacks a program")?;
    ensure!(
        path.is_file(),
        "{} is not a file; check {}_BIN",
        path.display(),
        name.to_uppercase()
    );
    Ok(path::absolute(path)?)
}

impl Entrypoint {
    fn parse(text: &str) -> Result<Self> {
        let mut words = text.split_whitespace();
        let name = words
            .next()
            .context("--entrypoint is empty; name a program, as in 'tini-static --'")?;
        let places = if name.contains('/') {
            ".".into()
        } else {
            env::var_os("PATH").unwrap_or_default()
        };
        let program = env::split_paths(&places)
            .map(|place| place.join(name))
            .find(|path| path.is_file());
        let program = program
            .with_context(|| format!("--entrypoint: there is no program {name} on this machine"))?;
        Ok(Self {
            program: path::absolute(program)?,
            arguments: words.map(String::from).collect(),
        })
    }
}

/// Returns the path of the image's copy of a program.
pub fn in_image(program: &Path) -> PathBuf {
    Path::new("/bin").join(program.file_name().unwrap_or_default())
}

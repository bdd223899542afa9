//! The programs that run in a sandbox.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boundary_tests::image::Image;

pub struct Programs {
    pub image: Image,
    pub boundary: PathBuf,
    pub fixture: PathBuf,
    /// The init that is tested in place of `boundary`.
    pub entrypoint: Option<Entrypoint>,
}

pub struct Entrypoint {
    pub program: PathBuf,
    pub arguments: Vec<String>,
}

impl Programs {
    pub fn find(entrypoint: Option<&str>) -> Result<Self> {
        let mut image = Image::bare();
        let own = |name: &str| {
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
        };
        let (boundary, fixture) = (own("boundary")?, own("fixture")?);
        let entrypoint = entrypoint.map(Entrypoint::parse).transpose()?;
        for program in [&boundary, &fixture]
            .into_iter()
            .chain(entrypoint.iter().map(|it| &it.program))
        {
            image = image.with_program(program);
        }
        Ok(Self {
            image,
            boundary,
            fixture,
            entrypoint,
        })
    }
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

/// Where the image has its copy of a program.
pub fn in_image(program: &Path) -> PathBuf {
    Path::new("/bin").join(program.file_name().unwrap_or_default())
}

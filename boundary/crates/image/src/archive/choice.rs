//! Picks one image from those of an archive.

use super::manifests::ArchivedImage;
use crate::error::{Error, Result, refuse};
use crate::name::ImageName;

/// A message lists this many choices.
const MAX_LISTED: usize = 20;
const SHORT_ID_LENGTH: usize = 12;

#[derive(Default)]
pub struct Choice {
    /// A tag, or the start of an id. An archive of one image needs none.
    pub image: Option<String>,
    /// This is like `linux/arm64`. The default is this machine's.
    pub platform: Option<String>,
}

impl Choice {
    pub(crate) fn pick(&self, mut images: Vec<ArchivedImage>) -> Result<ArchivedImage> {
        if images.is_empty() {
            refuse!("the archive lists no image that it holds; save it again");
        }
        if let Some(wanted) = &self.image {
            let found = describe_each(&images, name_of);
            images.retain(|image| is_called(image, wanted));
            if images.is_empty() {
                let wanted = wanted.clone();
                return Err(Error::NoSuchImage { wanted, found });
            }
        }
        let wanted = self.platform.clone().unwrap_or_else(own_platform);
        let found = describe_each(&images, |image| format!("{:?}", image.platform));
        images.retain(|image| runs_on(image, &wanted));
        // Of one image's variants, the plainest runs on every machine.
        images.sort_by_key(|image| image.platform.clone());
        match &images[..] {
            [] => Err(Error::NoSuchPlatform { wanted, found }),
            [first, rest @ ..] if rest.iter().all(|other| is_variant(other, first)) => {
                Ok(images.swap_remove(0))
            }
            _ => Err(Error::SeveralImages(describe_each(&images, name_of))),
        }
    }
}

fn own_platform() -> String {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    };
    format!("linux/{architecture}")
}

fn runs_on(image: &ArchivedImage, platform: &str) -> bool {
    let variant = image.platform.strip_prefix(platform);
    image.platform.is_empty() || variant.is_some_and(|it| it.is_empty() || it.starts_with('/'))
}

fn is_variant(image: &ArchivedImage, other: &ArchivedImage) -> bool {
    image.tags == other.tags && image.platform != other.platform
}

fn is_called(image: &ArchivedImage, wanted: &str) -> bool {
    let id = wanted.trim_start_matches("sha256:");
    let short = |name: &str| ImageName::parse(name).ok();
    let is_wanted =
        |tag: &String| tag == wanted || short(tag).is_some_and(|it| Some(it) == short(wanted));
    image.tags.iter().any(is_wanted)
        || (id.len() >= SHORT_ID_LENGTH && image.id.hex().starts_with(id))
}

fn name_of(image: &ArchivedImage) -> String {
    let id = &image.id.hex()[..SHORT_ID_LENGTH];
    match image.tags.first() {
        Some(tag) => format!("{tag:?} ({id})"),
        None => id.into(),
    }
}

fn describe_each(images: &[ArchivedImage], describe: fn(&ArchivedImage) -> String) -> Vec<String> {
    let mut texts: Vec<_> = images.iter().map(describe).collect();
    texts.sort();
    texts.dedup();
    if texts.len() > MAX_LISTED {
        let more = texts.split_off(MAX_LISTED).len();
        texts.push(format!("and {more} more"));
    }
    texts
}

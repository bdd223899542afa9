//! Finds the images in an OCI layout, or in Docker's older one. Every digest on the way is checked.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use boundary_sys::error::Step;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::members::Members;
use crate::config::{ImageConfig, null_as_default};
use crate::digest::Digest;
use crate::error::{Error, Result, refuse};
use crate::limits::{MAX_JSON_BYTES, MAX_MANIFESTS};

const OCI_INDEX: &str = "index.json";
const DOCKER_MANIFEST: &str = "manifest.json";
/// Podman's `docker-dir` and skopeo's `dir:` have this file, and one image's own manifest.
const DIRECTORY_VERSION: &str = "version";
const OCI_BLOBS: &str = "blobs/sha256/";
/// The first of these annotations has the whole name, and the second often only the tag.
const NAME_ANNOTATIONS: [&str; 2] = [
    "io.containerd.image.name",
    "org.opencontainers.image.ref.name",
];
const IMAGE_CONFIG_TYPES: [&str; 2] = [
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
];

/// One image for one platform.
pub(crate) struct ArchivedImage {
    /// The digest of the configuration, which engines show as the image's id.
    pub(crate) id: Digest,
    pub(crate) tags: Vec<String>,
    /// This is like `linux/arm64/v8`, or empty if the image does not say.
    pub(crate) platform: String,
    pub(crate) config: ImageConfig,
    /// The lowest comes first.
    pub(crate) layers: Vec<ArchivedLayer>,
}

pub(crate) struct ArchivedLayer {
    pub(crate) member: String,
    /// The digest of the file as it is stored. Docker's older layout has none.
    pub(crate) blob_digest: Option<Digest>,
    /// The digest of the plain tar stream.
    pub(crate) content_digest: Digest,
}

/// An OCI index has `manifests`, and a manifest has the other two fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct IndexOrManifest {
    #[serde(deserialize_with = "null_as_default")]
    manifests: Vec<Descriptor>,
    config: Option<Descriptor>,
    #[serde(deserialize_with = "null_as_default")]
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    digest: Digest,
    media_type: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    annotations: BTreeMap<String, String>,
}

impl Descriptor {
    fn member(&self, folder: &str) -> String {
        format!("{folder}{}", self.digest.hex())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerManifest {
    config: String,
    #[serde(default, deserialize_with = "null_as_default")]
    repo_tags: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    layers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    config: ImageConfig,
    rootfs: RootFileSystem,
}

#[derive(Default, Deserialize)]
struct RootFileSystem {
    #[serde(default, deserialize_with = "null_as_default")]
    diff_ids: Vec<Digest>,
}

/// Returns the images of a layout, or `None` if these are the files of something else.
pub(crate) fn read_images(members: &Members) -> Result<Option<Vec<ArchivedImage>>> {
    let is_oci = members.has(OCI_INDEX) && members.has("oci-layout");
    let is_dockers = members.has(DOCKER_MANIFEST);
    if members.has_system_folders() || !(is_oci || is_dockers) {
        return Ok(None);
    }
    let mut reader = Reader {
        members,
        allowance: MAX_JSON_BYTES,
        images: Vec::new(),
    };
    if is_oci {
        reader.read_oci_layout()?;
    }
    // Some versions of Docker leave an image without a tag out of the index.
    if is_dockers && reader.images.is_empty() {
        if members.has(DIRECTORY_VERSION) {
            reader.read_directory_layout()?;
        } else {
            reader.read_docker_layout()?;
        }
    }
    Ok(Some(reader.images))
}

struct Reader<'a> {
    members: &'a Members,
    /// This many bytes of JSON may still be read.
    allowance: u64,
    images: Vec<ArchivedImage>,
}

impl Reader<'_> {
    fn read_oci_layout(&mut self) -> Result<()> {
        let (index, _): (IndexOrManifest, _) = self.read_json(OCI_INDEX, None)?;
        let mut pending = Vec::new();
        for descriptor in index.manifests.into_iter().rev() {
            let annotation = |key: &&str| descriptor.annotations.get(*key).cloned();
            let tag = NAME_ANNOTATIONS.iter().find_map(annotation);
            pending.push((descriptor, tag));
        }
        let (mut count, mut missing_config) = (0, None);
        while let Some((descriptor, tag)) = pending.pop() {
            // An index also lists the platforms that were not saved.
            if !self.members.has(&descriptor.member(OCI_BLOBS)) {
                continue;
            }
            count += 1;
            check_manifest_count(count)?;
            let (document, _): (IndexOrManifest, _) =
                self.read_json(&descriptor.member(OCI_BLOBS), Some(descriptor.digest))?;
            if let Some(config) = &document.config {
                // Of such a platform, an engine may still have the manifest.
                if self.members.has(&config.member(OCI_BLOBS)) {
                    self.add_oci_image(OCI_BLOBS, config, &document.layers, tag)?;
                } else {
                    missing_config = Some(config.member(OCI_BLOBS));
                }
            } else {
                let inner = document.manifests.into_iter().rev();
                pending.extend(inner.map(|descriptor| (descriptor, tag.clone())));
            }
        }
        match missing_config {
            Some(member) if self.images.is_empty() => {
                Err(Error::damaged(format_args!("it lacks {member:?}")))
            }
            _ => Ok(()),
        }
    }

    fn read_directory_layout(&mut self) -> Result<()> {
        let (manifest, _): (IndexOrManifest, _) = self.read_json(DOCKER_MANIFEST, None)?;
        let Some(config) = &manifest.config else {
            refuse!(
                "the folder's manifest is not that of a single image; copy it in the OCI format"
            );
        };
        self.add_oci_image("", config, &manifest.layers, None)
    }

    fn add_oci_image(
        &mut self,
        folder: &str,
        config: &Descriptor,
        layers: &[Descriptor],
        tag: Option<String>,
    ) -> Result<()> {
        // Signatures and other artifacts are listed like images.
        let media_type = config.media_type.as_deref();
        if media_type.is_some_and(|it| !IMAGE_CONFIG_TYPES.contains(&it)) {
            return Ok(());
        }
        let blobs = layers.iter().map(|it| (it.member(folder), Some(it.digest)));
        let tags = Vec::from_iter(tag);
        self.add_image(
            &config.member(folder),
            Some(config.digest),
            blobs.collect(),
            tags,
        )
    }

    fn read_docker_layout(&mut self) -> Result<()> {
        let (manifests, _): (Vec<DockerManifest>, _) = self.read_json(DOCKER_MANIFEST, None)?;
        check_manifest_count(manifests.len())?;
        for manifest in manifests {
            // The configuration's file is named after its digest.
            let stem = Path::new(&manifest.config).file_stem().unwrap_or_default();
            let digest = Digest::from_hex(stem.to_string_lossy().trim_start_matches("sha256:"));
            let blobs = manifest.layers.into_iter().map(|member| (member, None));
            self.add_image(
                &manifest.config,
                digest,
                blobs.collect(),
                manifest.repo_tags,
            )?;
        }
        Ok(())
    }

    fn add_image(
        &mut self,
        config_member: &str,
        config_digest: Option<Digest>,
        blobs: Vec<(String, Option<Digest>)>,
        tags: Vec<String>,
    ) -> Result<()> {
        let (configuration, id): (Configuration, _) =
            self.read_json(config_member, config_digest)?;
        // A builder's attestations claim this system.
        if configuration.os.as_deref() == Some("unknown") {
            return Ok(());
        }
        if let Some(known) = self.images.iter_mut().find(|image| image.id == id) {
            known.tags.extend(tags);
            return Ok(());
        }
        let content_digests = configuration.rootfs.diff_ids;
        if content_digests.len() != blobs.len() {
            return Err(Error::damaged(
                "its manifest and its configuration differ in the number of layers",
            ));
        }
        if configuration.config.has_nul() {
            return Err(Error::damaged("its configuration has a NUL in a text"));
        }
        let mut layers = Vec::new();
        for ((member, blob_digest), content_digest) in blobs.into_iter().zip(content_digests) {
            layers.push(ArchivedLayer {
                member,
                blob_digest,
                content_digest,
            });
        }
        let mut platform = Vec::new();
        if let Some(architecture) = configuration.architecture.filter(|it| !it.is_empty()) {
            let os = configuration.os.filter(|it| !it.is_empty());
            platform.extend([os.unwrap_or("linux".into()), architecture]);
            platform.extend(configuration.variant.filter(|it| !it.is_empty()));
        }
        self.images.push(ArchivedImage {
            id,
            tags,
            platform: platform.join("/"),
            config: configuration.config,
            layers,
        });
        Ok(())
    }

    /// Returns a file's value and its digest.
    fn read_json<T: DeserializeOwned>(
        &mut self,
        member: &str,
        expected: Option<Digest>,
    ) -> Result<(T, Digest)> {
        let Some(mut file) = self.members.open(member)? else {
            return Err(Error::damaged(format_args!("it lacks {member:?}")));
        };
        let Some(left) = self.allowance.checked_sub(file.limit()) else {
            refuse!("the archive's manifests are larger than the limit of 16 MiB");
        };
        self.allowance = left;
        let mut text = Vec::new();
        file.read_to_end(&mut text).step("read the archive")?;
        let digest = Digest::of(&text);
        if let Some(expected) = expected {
            digest.check(expected, &format!("{member:?}"))?;
        }
        match serde_json::from_slice(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text)) {
            Ok(value) => Ok((value, digest)),
            Err(error) => Err(Error::damaged(format_args!("in {member:?}, {error}"))),
        }
    }
}

fn check_manifest_count(count: usize) -> Result<()> {
    if count > MAX_MANIFESTS {
        refuse!("the archive has more manifests than the limit of {MAX_MANIFESTS}");
    }
    Ok(())
}

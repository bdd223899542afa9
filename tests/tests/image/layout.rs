//! Wraps layers in the layouts in which images travel.

use std::collections::BTreeMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::layer::Layer;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub(crate) const INDEX: &str = "application/vnd.oci.image.index.v1+json";

pub(crate) const OWN_ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") {
    "arm64"
} else {
    "amd64"
};

#[derive(Clone)]
pub(crate) struct TestImage {
    /// The plain tar streams. The lowest comes first.
    pub(crate) layers: Vec<Vec<u8>>,
    /// The variables, the user and the like.
    pub(crate) settings: Value,
    pub(crate) os: &'static str,
    pub(crate) architecture: &'static str,
    pub(crate) tag: Option<&'static str>,
    /// This makes the stored blob from a plain layer.
    pub(crate) pack: fn(&[u8]) -> Vec<u8>,
}

impl TestImage {
    pub(crate) fn of<'a>(layers: impl IntoIterator<Item = &'a Layer>) -> Self {
        Self {
            layers: layers.into_iter().map(Layer::tar).collect(),
            settings: Value::Null,
            os: "linux",
            architecture: OWN_ARCHITECTURE,
            tag: None,
            pack: <[u8]>::to_vec,
        }
    }

    /// Returns an image whose only file is `/mark`.
    pub(crate) fn marked(text: &str) -> Self {
        Self::of([&Layer::new().file("mark", text)])
    }

    pub(crate) fn tagged(mut self, tag: &'static str) -> Self {
        self.tag = Some(tag);
        self
    }

    pub(crate) fn configuration(&self) -> Vec<u8> {
        let digests: Vec<_> = self.layers.iter().map(|it| digest(it)).collect();
        let configuration = json!({
            "os": self.os,
            "architecture": self.architecture,
            "config": self.settings,
            "rootfs": {"type": "layers", "diff_ids": digests},
        });
        configuration.to_string().into()
    }
}

pub(crate) fn hex_digest(bytes: &[u8]) -> String {
    let mut text = String::new();
    for byte in Sha256::digest(bytes) {
        text += &format!("{byte:02x}");
    }
    text
}

pub(crate) fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex_digest(bytes))
}

pub(crate) fn blob_path(bytes: &[u8]) -> String {
    format!("blobs/sha256/{}", hex_digest(bytes))
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The files of a layout, by their paths.
#[derive(Clone, Default)]
pub(crate) struct Layout(pub(crate) BTreeMap<String, Vec<u8>>);

impl Layout {
    pub(crate) fn oci(images: &[TestImage]) -> Self {
        let mut layout = Self::default();
        let manifests: Vec<_> = images.iter().map(|it| layout.add_image(it)).collect();
        layout.set_index(&manifests);
        layout
    }

    /// Returns what `docker save` writes since version 25: an OCI layout with one more manifest.
    pub(crate) fn newer_docker(image: &TestImage) -> Self {
        let mut layout = Self::oci(std::slice::from_ref(image));
        let layers = image.layers.iter().map(|it| blob_path(&(image.pack)(it)));
        let config = blob_path(&image.configuration());
        layout.set_docker_manifest(image, &config, layers.collect());
        layout
    }

    /// Returns what `docker save` wrote before that.
    pub(crate) fn older_docker(image: &TestImage) -> Self {
        let mut layout = Self::default();
        let config = format!("{}.json", hex_digest(&image.configuration()));
        layout.0.insert(config.clone(), image.configuration());
        let mut layers = Vec::new();
        for (position, layer) in image.layers.iter().enumerate() {
            let path = format!("{position}/layer.tar");
            layout.0.insert(path.clone(), (image.pack)(layer));
            layers.push(path);
        }
        layout.set_docker_manifest(image, &config, layers);
        layout
    }

    fn set_docker_manifest(&mut self, image: &TestImage, config: &str, layers: Vec<String>) {
        let tags = image.tag.map(|tag| [tag]);
        let manifest = json!([{"Config": config, "RepoTags": tags, "Layers": layers}]);
        self.set("manifest.json", &manifest);
    }

    pub(crate) fn set(&mut self, path: &str, value: &Value) {
        self.0.insert(path.into(), value.to_string().into());
    }

    pub(crate) fn set_index(&mut self, manifests: &[Value]) {
        self.set("oci-layout", &json!({"imageLayoutVersion": "1.0.0"}));
        let index = json!({"schemaVersion": 2, "manifests": manifests});
        self.set("index.json", &index);
    }

    /// Adds a blob, and returns its descriptor.
    pub(crate) fn add_blob(&mut self, media_type: &str, bytes: impl Into<Vec<u8>>) -> Value {
        let bytes = bytes.into();
        let descriptor =
            json!({"mediaType": media_type, "digest": digest(&bytes), "size": bytes.len()});
        self.0.insert(blob_path(&bytes), bytes);
        descriptor
    }

    /// Adds an image's blobs, and returns the descriptor of its manifest.
    pub(crate) fn add_image(&mut self, image: &TestImage) -> Value {
        let mut layers = Vec::new();
        for layer in &image.layers {
            let media_type = "application/vnd.oci.image.layer.v1.tar";
            layers.push(self.add_blob(media_type, (image.pack)(layer)));
        }
        let config = self.add_blob(CONFIG, image.configuration());
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
        let mut descriptor = self.add_blob(MANIFEST, manifest.to_string());
        descriptor["platform"] = json!({"os": image.os, "architecture": image.architecture});
        if let Some(tag) = image.tag {
            descriptor["annotations"] = json!({"org.opencontainers.image.ref.name": tag});
        }
        descriptor
    }

    pub(crate) fn entries(&self) -> Layer {
        let mut entries = Layer::new();
        for (path, bytes) in &self.0 {
            entries = entries.file(path, bytes.clone());
        }
        entries
    }

    pub(crate) fn tar(&self) -> Vec<u8> {
        self.entries().tar()
    }
}

//! What an image says about how its command starts and stops.

use serde::{Deserialize, Deserializer, Serialize};

/// The fields have the names that the OCI specification gives them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ImageConfig {
    /// This is `USER[:GROUP]`, or empty for root.
    #[serde(deserialize_with = "null_as_default")]
    pub user: String,
    /// Each entry is `NAME=VALUE`.
    #[serde(deserialize_with = "null_as_default")]
    pub env: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub entrypoint: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub cmd: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub working_dir: String,
    /// This is like `SIGQUIT` or `3`, or empty for the usual one.
    #[serde(deserialize_with = "null_as_default")]
    pub stop_signal: String,
}

impl ImageConfig {
    /// No system call can take a text that has a NUL.
    pub(crate) fn has_nul(&self) -> bool {
        let lists = self.env.iter().chain(&self.entrypoint).chain(&self.cmd);
        let mut texts = lists.chain([&self.user, &self.working_dir]);
        texts.any(|text| text.contains('\0'))
    }
}

/// The tools that write images put `null` for an empty list.
pub(crate) fn null_as_default<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

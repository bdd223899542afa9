//! Recognizes the paths at which people keep keys, tokens and passwords.

use std::path::Path;

const FOLDERS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".kube",
    ".password-store",
    "keyrings",
    "secrets",
    "credentials",
];

/// These hold or hand out credentials, although their names do not say so.
const KNOWN_PATHS: &[&str] = &[
    ".azure",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/google-chrome",
    ".config/chromium",
    ".config/rclone",
    ".docker/config.json",
    ".gradle/gradle.properties",
    ".m2/settings.xml",
    ".mozilla",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    "gnupg",
    "containerd.sock",
    "docker.sock",
    "podman.sock",
];

const WORDS: &[&str] = &[
    "apikey",
    "auth",
    "credential",
    "credentials",
    "keyring",
    "password",
    "passwords",
    "secret",
    "secrets",
    "token",
    "tokens",
];

/// A library may well have a module that is named for tokens or secrets.
const SOURCE_EXTENSIONS: &[&str] = &["c", "go", "h", "js", "py", "pyc", "pyi", "rb", "rs", "ts"];
const KEY_EXTENSIONS: &[&str] = &["jks", "kdbx", "key", "p12", "pfx"];

/// Nothing in such a folder is shown unless it is granted.
pub(crate) fn is_in_credential_folder(path: &Path) -> bool {
    path.iter()
        .any(|name| FOLDERS.iter().any(|folder| name == *folder))
}

/// Goes by names alone, and so is good only for deciding what not to suggest.
pub(crate) fn looks_like_credentials(path: &Path) -> bool {
    let is_known = |above: &Path| KNOWN_PATHS.iter().any(|known| above.ends_with(known));
    if is_in_credential_folder(path) || path.ancestors().any(is_known) || is_ssh_agent(path) {
        return true;
    }
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let mut words = name.split(|character: char| !character.is_ascii_alphanumeric());
    name == ".env"
        || name.starts_with(".env.")
        || ["id_rsa", "id_ecdsa", "id_ed25519"].contains(&&*name)
        || KEY_EXTENSIONS.contains(&extension)
        || (extension == "pem" && name.contains("key"))
        || (words.any(|word| WORDS.contains(&word)) && !SOURCE_EXTENSIONS.contains(&extension))
}

fn is_ssh_agent(path: &Path) -> bool {
    std::env::var_os("SSH_AUTH_SOCK").is_some_and(|socket| path == socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_files_with_similar_names() {
        for (path, expected) in [
            ("/home/a/.ssh/config", true),
            ("/home/a/.netrc", true),
            ("/home/a/.git-credentials", true),
            ("/home/a/.config/gcloud/anything", true),
            ("/home/a/.config/tool/API_TOKEN.txt", true),
            ("/srv/app/.env.production", true),
            ("/srv/tls/privkey.pem", true),
            ("/srv/tls/cacert.pem", false),
            ("/home/a/model/tokenizer.json", false),
            ("/home/a/lib/secrets.py", false),
            ("/home/a/.config/tool/settings.toml", false),
        ] {
            assert_eq!(looks_like_credentials(Path::new(path)), expected, "{path}");
        }
    }
}

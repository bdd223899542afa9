//! Recognizes credentials in the values of settings that are otherwise harmless.

/// The access tokens of common services start with these.
const TOKEN_PREFIXES: [&str; 12] = [
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "sk-",
    "AKIA",
    "hf_",
];

/// A command that has one of these in it may have a credential among its arguments.
const CREDENTIAL_WORDS: [&str; 12] = [
    "token",
    "pass",
    "secret",
    "bearer",
    "authorization",
    "credential",
    "key=",
    "-key",
    "_key",
    "apikey",
    "openssl ",
    "curl ",
];

/// A word of this many letters and digits is taken for a generated one.
const MIN_TOKEN_LENGTH: usize = 20;

/// Returns whether the text has a private key, a URL with a password, or a well-known token.
pub(super) fn has_credential(text: &str) -> bool {
    let is_token = |word: &str| {
        word.len() >= MIN_TOKEN_LENGTH
            && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
            && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
    };
    text.contains("PRIVATE KEY")
        || url_users(text).iter().any(|user| user.contains(':'))
        || text
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-')
            .any(is_token)
}

/// Returns whether a URL may hold a credential. Only for ssh is a user's name never a token.
pub(super) fn url_may_have_credential(url: &str) -> bool {
    let has_user = match url.split_once('@') {
        None => false,
        Some((user, _)) if url.starts_with("ssh://") => user["ssh://".len()..].contains(':'),
        // Without a scheme, this is `user@host:path` or a proxy's `user:password@host`.
        Some((user, _)) => user.contains(':'),
    };
    has_user || url.contains('?') || has_credential(url) || has_generated_word(url)
}

/// Returns whether a command line, or other free text, may hold a credential.
pub(super) fn command_may_have_credential(command: &str) -> bool {
    // A program's own path, such as that of a tool which removes secrets, is no credential.
    let arguments = match command.split_once(char::is_whitespace) {
        Some((program, _)) if program.contains('=') => command,
        Some((program, _)) if program.ends_with("openssl") || program.ends_with("curl") => command,
        Some((_, arguments)) => arguments,
        None if command.contains('=') => command,
        None => "",
    };
    // Options such as jq's `--sort-keys` are common in filters, and name no key of that kind.
    let lower_case = arguments.to_ascii_lowercase().replace("-keys", "");
    CREDENTIAL_WORDS
        .iter()
        .any(|word| lower_case.contains(word))
        || !url_users(command).is_empty()
        || has_credential(command)
        || has_generated_word(arguments)
}

/// Returns what stands before the `@` of each URL in the text.
fn url_users(text: &str) -> Vec<&str> {
    let mut users = Vec::new();
    for rest in text.split("://").skip(1) {
        let authority = rest.split(['/', ' ']).next().unwrap_or(rest);
        if let Some((user, _host)) = authority.rsplit_once('@') {
            users.push(user);
        }
    }
    users
}

fn has_generated_word(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .any(|word| word.len() >= MIN_TOKEN_LENGTH && word.contains(|c: char| c.is_ascii_digit()))
}

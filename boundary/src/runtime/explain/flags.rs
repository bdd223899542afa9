//! Writes the flags that would permit something, so that they can be pasted into a shell.

use std::ffi::{OsStr, OsString};

use boundary_sandbox::denials::{Grant, GrantedAs};

pub(crate) fn spell_grant(grant: &Grant) -> String {
    let (access, path, hidden) = match grant {
        Grant::Path {
            access,
            path,
            hidden,
        } => (access, path.as_os_str(), hidden),
        Grant::HostPort(port) => return format!("--host-port {port}"),
    };
    let mut flags = match access {
        GrantedAs::Read => format!("--read {}", quote(path)),
        GrantedAs::Write => format!("--write {}", quote(path)),
        GrantedAs::Overlay => format!("--overlay {}", quote(path)),
        GrantedAs::Mount(host) => {
            let value = OsString::from_iter([host.as_os_str(), ":".as_ref(), path]);
            format!("--mount {}", quote(&value))
        }
    };
    for path in hidden {
        flags += &format!(" --hide {}", quote(path.as_os_str()));
    }
    flags
}

/// Makes one word of any text. Only a byte that is not UTF-8 takes a shell that knows `$'...'`.
pub(super) fn quote(text: &OsStr) -> String {
    let bytes = text.as_encoded_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+:@,=".contains(byte);
    if bytes.iter().all(is_plain) {
        return text.to_string_lossy().into();
    }
    let mut quoted = String::from("'");
    for chunk in bytes.utf8_chunks() {
        quoted += &chunk.valid().replace('\'', r"'\''");
        quoted += &escaped_within_quotes(chunk.invalid());
    }
    quoted + "'"
}

/// Rewrites the control characters of quoted flags, so that a terminal shows them as text.
pub(super) fn for_terminal(flags: &str) -> String {
    let mut text = String::new();
    for character in flags.chars() {
        if character.is_control() {
            text += &escaped_within_quotes(character.to_string().as_bytes());
        } else {
            text.push(character);
        }
    }
    text
}

fn escaped_within_quotes(bytes: &[u8]) -> String {
    bytes
        .iter()
        .map(|byte| format!(r"'$'\x{byte:02x}''"))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_reads_back_any_name_and_a_terminal_gets_no_control_character() {
        for name in [
            &b"/a b"[..],
            b"/it's $(id) `id` \\",
            b"/\x1b[2J\n\xc2\x9b",
            b"/\xff'\xfe",
        ] {
            let word = for_terminal(&quote(OsStr::from_bytes(name)));
            assert!(!word.contains(char::is_control), "{word:?}");
            let script = format!("printf %s {word}");
            let output = Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, name);
        }
    }
}

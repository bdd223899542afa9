//! Makes untrusted text safe to print.

/// Escapes control characters. A process's command line or an archive could otherwise send escape
/// sequences to the reader's terminal.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

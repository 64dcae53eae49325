//! Stored bytes as text.

use std::str::Utf8Error;

/// `bytes` as UTF-8, without the blanks, line ends and byte-order mark that shells and editors put
/// around a value.
pub(super) fn trimmed(bytes: &[u8]) -> Result<&str, Utf8Error> {
    let text = str::from_utf8(bytes)?;
    Ok(text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'))
}

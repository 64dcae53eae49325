//! What shells and editors put around a value: line ends, blanks, a byte-order mark, quotes.
//!
//! Padding around text is ignored. What cannot safely be ignored is named in the error. No message
//! here holds any part of the value, which may be a secret.

use std::fmt::Display;

use crate::common::error::BoxError;

/// The byte-order mark, with which some Windows tools start a UTF-8 file.
pub(super) const BOM: &str = "\u{feff}";

/// Opening and closing quotes. The curly ones come from text that was pasted from a document.
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// `text` without the blanks, line ends and byte-order marks at either end.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || BOM.starts_with(c))
}

/// Reads `bytes` as text with `parse`, and names in an error what a tool may have added.
pub(super) fn read_text<T>(
    bytes: &[u8],
    parse: impl FnOnce(&str) -> Result<T, BoxError>,
) -> Result<T, BoxError> {
    str::from_utf8(bytes)
        .map_err(BoxError::from)
        .and_then(parse)
        .map_err(|error| explain(error, bytes))
}

/// Adds to `error` what a tool seems to have done to the text in `bytes`. If there is nothing to
/// add, the error keeps its type, so that callers can downcast it.
pub(super) fn explain(error: BoxError, bytes: &[u8]) -> BoxError {
    let nul = || bytes.ends_with(&[0]).then_some("ends with a NUL byte");
    match utf16(bytes).or_else(|| quotes(bytes)).or_else(nul) {
        Some(finding) => with_finding(error, finding),
        None => error,
    }
}

/// Like [`explain`], for a type that takes any UTF-8, so that only the encoding can be at fault.
pub(super) fn explain_encoding(error: BoxError, bytes: &[u8]) -> BoxError {
    match utf16(bytes) {
        Some(finding) => with_finding(error, finding),
        None => error,
    }
}

/// The error for `bytes` that should have been `size` long.
///
/// Padding is named and never removed. Any byte can be part of a binary value, so cutting off a
/// line end could turn a value of some other type into a wrong number.
pub(super) fn wrong_size(bytes: &[u8], size: usize) -> BoxError {
    let error = format!("expected {size} bytes, found {}", bytes.len());
    let finding = utf16(bytes)
        .or_else(|| quotes(bytes))
        .or_else(|| padding(bytes).filter(|_| bytes.len() > size))
        .or_else(|| decimal(bytes));
    match finding {
        Some(finding) => with_finding(error, finding),
        None => error.into(),
    }
}

fn with_finding(error: impl Display, finding: &str) -> BoxError {
    format!("{error}; the value {finding}").into()
}

/// UTF-16 shows by its byte-order mark, or by a zero beside each ASCII character.
fn utf16(bytes: &[u8]) -> Option<&'static str> {
    let is_ascii_in = |unit: fn([u8; 2]) -> u16| {
        let (pairs, _) = bytes.as_chunks();
        !pairs.is_empty() && pairs.iter().all(|&pair| matches!(unit(pair), 9..=126))
    };
    (matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
        || is_ascii_in(u16::from_le_bytes)
        || is_ascii_in(u16::from_be_bytes))
    .then_some("looks like UTF-16, which Windows PowerShell writes, and not UTF-8")
}

fn quotes(bytes: &[u8]) -> Option<&'static str> {
    let text = trim(str::from_utf8(bytes).ok()?);
    let encloses = |&(open, close): &(char, char)| {
        text.strip_prefix(open)
            .is_some_and(|rest| rest.ends_with(close))
    };
    QUOTES
        .iter()
        .any(encloses)
        .then_some("has quotes around it")
}

fn padding(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        _ if bytes.starts_with(BOM.as_bytes()) => Some("starts with a UTF-8 byte-order mark"),
        [.., b'\n' | b'\r'] => Some("ends with a line end, as `echo` and editors leave one"),
        _ if bytes.trim_ascii().len() < bytes.len() => Some("starts or ends with a blank"),
        _ => None,
    }
}

fn decimal(bytes: &[u8]) -> Option<&'static str> {
    let number = trim(str::from_utf8(bytes).ok()?).parse::<i128>();
    number.is_ok().then_some("looks like a number as text")
}

//! Keys and values as messages show them.

use std::fmt;

/// Prints bytes as the literal that means them in `txn!`.
pub struct Literal<'a>(pub &'a [u8]);

impl fmt::Display for Literal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match str::from_utf8(self.0) {
            Ok(text) => write!(f, "{:?}", text.replace('{', "{{").replace('}', "}}")),
            Err(_) => write!(f, "b\"{}\"", self.0.escape_ascii()),
        }
    }
}

/// Prints a value's length, or under `{:#}` the value. Values may be secrets, and logs are read widely.
pub struct Redacted<'a>(pub &'a [u8]);

impl fmt::Display for Redacted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            _ if f.alternate() => Literal(self.0).fmt(f),
            1 => f.write_str("<1 byte>"),
            length => write!(f, "<{length} bytes>"),
        }
    }
}

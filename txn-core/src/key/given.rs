//! A key as a caller gave it, and the rules for each use of it.
//!
//! Every key, prefix and name passes through [`Given`], which is the only way from an
//! [`AsKey`](super::AsKey) to its bytes. So a new method cannot forget a rule.

use std::borrow::Cow;
use std::sync::Arc;

use crate::error::{Error, invalid};
use crate::printing::Literal;

/// How a key was made, which decides the rules that it must follow.
#[derive(Clone)]
pub(super) enum Origin {
    /// From bytes, which are always taken as they are.
    Bytes,
    /// From a `&str`, whose author may have expected its placeholders to be filled in.
    Str,
    /// From other text.
    Text,
    /// From a string that ends in a segment. A longer segment can start with the same text.
    Segment,
    /// It could not be made, for this reason.
    Refused(Arc<str>),
}

/// A key that has not been checked for its use yet.
#[derive(Clone)]
pub struct Given<'a> {
    /// Empty if the key was refused.
    pub(super) bytes: Cow<'a, [u8]>,
    pub(super) origin: Origin,
}

impl<'a> Given<'a> {
    #[inline]
    pub(super) fn new(bytes: impl Into<Cow<'a, [u8]>>, origin: Origin) -> Self {
        Given {
            bytes: bytes.into(),
            origin,
        }
    }

    /// A key that every use refuses, for this reason.
    #[cold]
    pub(super) fn refused(reason: impl Into<Arc<str>>) -> Self {
        Given::new(Vec::new(), Origin::Refused(reason.into()))
    }

    #[inline]
    pub(super) fn borrowed(&self) -> Given<'_> {
        Given::new(&*self.bytes, self.origin.clone())
    }

    /// The key of a `Box`, an `Rc` or an `Arc`. A `str` in one was made at run time, as a `String` is.
    #[inline]
    pub(super) fn behind_owner(self) -> Self {
        match self.origin {
            Origin::Str => Given::new(self.bytes, Origin::Text),
            _ => self,
        }
    }

    /// Refuses a `&str` that holds a placeholder. Methods on etcd ask for this. On Redis, braces
    /// are hash tags.
    pub fn filled(self) -> Self {
        let Origin::Str = self.origin else {
            return self;
        };
        let text = String::from_utf8_lossy(&self.bytes);
        match first_placeholder(&text) {
            Some(placeholder) => Given::refused(format!(
                "the key {text:?} holds `{{{placeholder}}}`, which a method does not fill in; write \
                 `key!({text:?})`, or pass a `String` if the braces are part of the key"
            )),
            None => self,
        }
    }

    /// The bytes, even if there are none.
    #[inline]
    pub fn into_bytes(self) -> Result<Cow<'a, [u8]>, Error> {
        match self.origin {
            Origin::Refused(reason) => Err(invalid(&*reason)),
            _ => Ok(self.bytes),
        }
    }

    /// The bytes of one key.
    #[inline]
    pub fn into_key(self) -> Result<Cow<'a, [u8]>, Error> {
        let key = self.into_bytes()?;
        if key.is_empty() {
            return Err(empty_key());
        }
        Ok(key)
    }

    /// The bytes of a prefix.
    pub fn into_prefix(self) -> Result<Cow<'a, [u8]>, Error> {
        if self.ends_openly() {
            return Err(open_prefix(&self.bytes));
        }
        let prefix = self.into_bytes()?;
        if prefix.is_empty() {
            return Err(empty_span_start());
        }
        Ok(prefix)
    }

    /// The bytes of a name under which keys are made. `what` is such as "the name of a queue".
    pub fn into_name(self, what: &str) -> Result<Cow<'a, [u8]>, Error> {
        let name = self.into_bytes()?;
        if name.is_empty() {
            return Err(invalid(format!("{what} is empty")));
        }
        Ok(name)
    }

    /// The byte that must come next in every key under this one, if its own end does not tell it
    /// from longer names.
    pub fn separator_after(&self) -> Option<u8> {
        self.ends_openly().then_some(b'/')
    }

    /// Whether this is text that may be the start of another name, as `/t/7` is of `/t/70`.
    fn ends_openly(&self) -> bool {
        match self.origin {
            Origin::Str | Origin::Text => {
                String::from_utf8_lossy(&self.bytes).ends_with(char::is_alphanumeric)
            }
            Origin::Segment => true,
            Origin::Bytes | Origin::Refused(_) => false,
        }
    }
}

/// What is between the first pair of braces that `key!` would fill in.
fn first_placeholder(text: &str) -> Option<&str> {
    let mut insides = text
        .split('{')
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('}')?.0));
    insides.find(|inside| {
        let (path, format) = inside.split_once(':').unwrap_or((inside, ""));
        path.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && path
                .chars()
                .all(|c| c.is_alphanumeric() || "_.".contains(c))
            && format
                .chars()
                .all(|c| c.is_ascii_digit() || "%#?<^>+.xXob".contains(c))
    })
}

#[cold]
pub(crate) fn empty_key() -> Error {
    invalid("a key is empty")
}

#[cold]
pub(crate) fn empty_span_start() -> Error {
    invalid(
        "a prefix, or the first key of a range, is empty; for every key write `range (..)`, \
         and to start at the first key, `range ..end`",
    )
}

#[cold]
fn open_prefix(prefix: &[u8]) -> Error {
    let [longer, closed] = [b"0", b"/"].map(|end| [prefix, end].concat());
    invalid(format!(
        "the prefix {} would also match {}; end it with your separator, as in {}, or if you mean \
         that, pass it as bytes with `.as_bytes()`",
        Literal(prefix),
        Literal(&longer),
        Literal(&closed)
    ))
}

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
    /// From a struct of `keys!`.
    Declared(&'static Declaration),
    /// From a listing of `keys!`. As a prefix it may end in anything, or be empty and cover every key.
    Subtree,
    /// It could not be made, for this reason.
    Refused(Arc<str>),
}

/// What the rules need to know of an entry of `keys!`.
pub struct Declaration {
    /// The entry's name.
    pub name: &'static str,
    /// What its keys are.
    pub role: Role,
    /// An entry whose keys would count as the holders of a lock that has this one's name.
    pub entry_below: Option<&'static str>,
    /// For a directory, an entry whose listing would count and delete the keys of a recipe in it.
    pub listed_by: Option<&'static str>,
}

/// What the keys of an entry of `keys!` are.
#[derive(Clone, Copy)]
pub enum Role {
    /// They have a value.
    Key,
    /// They have a value, and end in one segment's placeholder.
    KeyEndingInSegment,
    /// They are the parents of other keys. This is the separator, unless the pattern ends in it.
    Directory(Option<u8>),
}

/// A key that has not been checked for its use yet.
#[derive(Clone)]
pub struct Given<'a> {
    /// Empty if the key was refused.
    pub(super) bytes: Cow<'a, [u8]>,
    pub(super) origin: Origin,
    /// Whether it has a `/` inside a segment, which it can if its separator is `:`.
    pub(super) has_slash_in_segment: bool,
}

impl<'a> Given<'a> {
    #[inline]
    pub(super) fn new(bytes: impl Into<Cow<'a, [u8]>>, origin: Origin) -> Self {
        Given {
            bytes: bytes.into(),
            origin,
            has_slash_in_segment: false,
        }
    }

    #[inline]
    pub(super) fn of_bytes(bytes: &'a [u8]) -> Self {
        if std::ptr::eq(bytes, no_bytes()) {
            return Given::refused(
                "these bytes are empty, because their key was refused; pass the key without `.as_bytes()` to see why",
            );
        }
        Given::new(bytes, Origin::Bytes)
    }

    /// Every key that starts with `start`, which may be empty.
    pub fn subtree(start: &'a [u8]) -> Self {
        Given::new(start, Origin::Subtree)
    }

    /// A key that every use refuses, for this reason.
    #[cold]
    pub(super) fn refused(reason: impl Into<Arc<str>>) -> Self {
        Given::new(no_bytes(), Origin::Refused(reason.into()))
    }

    #[inline]
    pub(super) fn borrowed(&self) -> Given<'_> {
        Given {
            bytes: Cow::Borrowed(&self.bytes),
            origin: self.origin.clone(),
            ..*self
        }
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

    /// Refuses a name under which the holders of a lock or an election would mix with other keys.
    pub fn for_line(self) -> Self {
        match self.origin {
            Origin::Declared(Declaration {
                name,
                entry_below: Some(below),
                ..
            }) => Given::refused(format!(
                "`{name}` cannot name a lock or an election, since each `{below}` is directly below it and \
                 would count as a holder; declare a directory of its own for that"
            )),
            _ => self.for_recipe(),
        }
    }

    /// Refuses a directory in which a listing would take the keys of a recipe for its own.
    pub fn for_recipe(self) -> Self {
        match self.origin {
            Origin::Declared(Declaration {
                name,
                listed_by: Some(entry),
                ..
            }) => Given::refused(format!(
                "`{name}` cannot hold a queue, a lock, an election or markers, since a listing of `{entry}` \
                 would count and delete their keys too; declare a directory of its own for that"
            )),
            _ => self,
        }
    }

    /// Refuses a namespace that would lie inside another of the same form, as `tenant:7/x` does
    /// inside `tenant:7`.
    pub fn for_namespace(self) -> Self {
        if self.has_slash_in_segment && self.separator_after() == Some(b'/') {
            return Given::refused(format!(
                "the namespace {} has a `/` inside a placeholder, so it would lie inside a shorter name's; \
                 escape that placeholder, as in `{{name:%}}`",
                Literal(&self.bytes)
            ));
        }
        self
    }

    /// Turns a directory into the prefix of the keys under it, and leaves any other key alone.
    pub fn entered(self) -> Self {
        match self.origin {
            Origin::Declared(Declaration {
                role: Role::Directory(separator),
                ..
            }) => Given::new(
                [&self.bytes, separator.as_slice()].concat(),
                Origin::Subtree,
            ),
            _ => self,
        }
    }

    /// The bytes of one key or of a range's end, even if there are none.
    #[inline]
    pub fn into_bytes(self) -> Result<Cow<'a, [u8]>, Error> {
        match self.origin {
            Origin::Declared(Declaration {
                name,
                role: Role::Directory(_),
                ..
            }) => Err(not_one_key(name)),
            _ => self.unless_refused(),
        }
    }

    #[inline]
    fn unless_refused(self) -> Result<Cow<'a, [u8]>, Error> {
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

    /// The bytes of a prefix. There are none only for a listing that covers every key.
    pub fn into_prefix(self) -> Result<Cow<'a, [u8]>, Error> {
        let prefix = self.entered();
        match prefix.origin {
            Origin::Subtree | Origin::Refused(_) => prefix.unless_refused(),
            _ if prefix.bytes.is_empty() => Err(empty_span_start()),
            _ if prefix.ends_openly() => Err(open_prefix(&prefix.bytes)),
            _ => Ok(prefix.bytes),
        }
    }

    /// The bytes of a name under which keys are made. `what` is such as "the name of a queue".
    pub fn into_name(self, what: &str) -> Result<Cow<'a, [u8]>, Error> {
        let name = self.unless_refused()?;
        if name.is_empty() {
            return Err(invalid(format!("{what} is empty")));
        }
        Ok(name)
    }

    /// The byte that must come next in every key under this one, if its own end does not tell it
    /// from longer names.
    pub fn separator_after(&self) -> Option<u8> {
        match self.origin {
            Origin::Declared(Declaration {
                role: Role::Directory(separator),
                ..
            }) => *separator,
            _ => self.ends_openly().then_some(b'/'),
        }
    }

    /// Whether this is text that may be the start of another name, as `/t/7` is of `/t/70`.
    fn ends_openly(&self) -> bool {
        match self.origin {
            Origin::Segment
            | Origin::Declared(Declaration {
                role: Role::KeyEndingInSegment,
                ..
            }) => true,
            Origin::Str | Origin::Text | Origin::Declared(_) | Origin::Subtree => {
                String::from_utf8_lossy(&self.bytes).ends_with(char::is_alphanumeric)
            }
            Origin::Bytes | Origin::Refused(_) => false,
        }
    }
}

/// The bytes of a refused key. They are known by their address, since other empty bytes are a valid
/// end of a range.
#[inline]
fn no_bytes() -> &'static [u8] {
    static AROUND: [u8; 2] = [0; 2];
    &AROUND[1..1]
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
fn not_one_key(name: &str) -> Error {
    invalid(format!(
        "`{name}` is a directory, and has no key of its own; for the keys under it, write `prefix` before it"
    ))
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

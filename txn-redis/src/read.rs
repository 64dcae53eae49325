//! A reply to a typed output.
//!
//! `get` and `when` both yield an `Option`, so the type alone cannot say how to read it. Each part
//! of a transaction therefore brings a reader of its own.

use std::sync::Arc;

use redis::Value;
use smallvec::SmallVec;
use txn_core::branch::Branch;
use txn_core::codec::{Decode, decode};
use txn_core::error::{Error, bad_reply};

/// What is left of a reply: 1 or 0 for each `if` that ran, and a value or nil for each read.
pub(crate) struct Parts<'a> {
    rest: std::slice::IterMut<'a, Value>,
    /// The answer to the next `if`, which was merged into one that has been read.
    merged: Option<bool>,
}

impl Parts<'_> {
    fn held(&mut self) -> Result<bool, Error> {
        match self.merged.take() {
            Some(held) => Ok(held),
            None => match self.rest.next() {
                Some(Value::Int(held)) => Ok(*held != 0),
                _ => Err(bad_reply()),
            },
        }
    }
}

type Read<R> = dyn Fn(&mut Parts<'_>) -> Result<R, Error> + Send + Sync;

/// Takes an `R` from the front of a reply.
pub struct Reader<R>(Form<R>);

enum Form<R> {
    /// Saves the commonest readers an allocation.
    Plain(fn() -> R),
    Shared(Arc<Read<R>>),
}

impl<R> Clone for Reader<R> {
    fn clone(&self) -> Self {
        Reader(match &self.0 {
            Form::Plain(make) => Form::Plain(*make),
            Form::Shared(read) => Form::Shared(Arc::clone(read)),
        })
    }
}

impl<R> Reader<R> {
    pub(crate) fn new(
        read: impl Fn(&mut Parts<'_>) -> Result<R, Error> + Send + Sync + 'static,
    ) -> Self {
        Reader(Form::Shared(Arc::new(read)))
    }

    /// A reader that takes nothing from the reply.
    pub(crate) fn constant(make: fn() -> R) -> Self {
        Reader(Form::Plain(make))
    }

    pub(crate) fn read(&self, parts: &mut Parts<'_>) -> Result<R, Error> {
        match &self.0 {
            Form::Plain(make) => Ok(make()),
            Form::Shared(read) => read(parts),
        }
    }

    /// Reads a whole reply.
    pub(crate) fn read_all(&self, reply: &mut [Value]) -> Result<R, Error> {
        let mut parts = Parts {
            rest: reply.iter_mut(),
            merged: None,
        };
        let output = self.read(&mut parts)?;
        if parts.rest.len() == 0 {
            Ok(output)
        } else {
            Err(bad_reply())
        }
    }
}

/// Reads the value of `key`.
pub(crate) fn value<V: Decode + 'static>(key: &[u8]) -> Reader<Option<V>> {
    let key = SmallVec::<[u8; 64]>::from_slice(key);
    Reader::new(move |parts| match parts.rest.next() {
        Some(Value::BulkString(bytes)) => decode(&key, std::mem::take(bytes), "").map(Some),
        Some(Value::Nil) => Ok(None),
        _ => Err(bad_reply()),
    })
}

/// Reads an `if`.
pub(crate) fn branch<T: 'static, E: 'static>(
    then: Reader<T>,
    otherwise: Reader<E>,
) -> Reader<Branch<T, E>> {
    Reader::new(move |parts| {
        if parts.held()? {
            then.read(parts).map(Branch::Then)
        } else {
            otherwise.read(parts).map(Branch::Else)
        }
    })
}

/// The readers of the two arms of an `if`, for when it is merged into another.
pub(crate) fn arms<T: 'static, E: 'static>(
    conditional: Reader<Branch<T, E>>,
) -> (Reader<T>, Reader<E>) {
    let read = move |parts: &mut Parts<'_>, held| {
        parts.merged = Some(held);
        conditional.read(parts).map(Branch::into_result)
    };
    let read_else = read.clone();
    (
        Reader::new(move |parts| read(parts, true)?.map_err(|_| bad_reply())),
        Reader::new(move |parts| read_else(parts, false)?.err().ok_or_else(bad_reply)),
    )
}

/// Reads a `Vec`, with a reader for each item.
pub(crate) fn sequence<R: 'static>(items: Vec<Reader<R>>) -> Reader<Vec<R>> {
    Reader::new(move |parts| items.iter().map(|item| item.read(parts)).collect())
}

/// A tuple of readers.
pub trait Readers {
    /// The tuple of what they read.
    type Tuple;

    /// One reader for them all.
    fn join(self) -> Reader<Self::Tuple>;
}

macro_rules! readers {
    ($($name:ident)+) => {
        impl<$($name: 'static),+> Readers for ($(Reader<$name>,)+) {
            type Tuple = ($($name,)+);

            fn join(self) -> Reader<Self::Tuple> {
                let ($($name,)+) = self;
                Reader::new(move |parts| Ok(($($name.read(parts)?,)+)))
            }
        }
    };
}

txn_core::__for_each_tuple!(readers);

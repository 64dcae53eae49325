//! The parts of a reply to a typed value. The type alone says how to read them.

use txn_core::branch::Branch;
use txn_core::codec::{Decode, FromStored};
use txn_core::error::{Error, bad_reply};
use txn_core::key::{EntryKey, GivenParts};

use super::values::{Entry, Page};
use crate::txn::ids::Revision;
use crate::wire::{KeyValue, RangeResponse, Response, ResponseHeader, ResponseOp};

/// What a transaction can yield: the `R` of a [`Txn<R>`](crate::Txn). Sealed.
///
/// ```
/// use txn_runtime::{Error, Kv, Output, Txn};
///
/// async fn logged<R: Output>(txn: Txn<R>, kv: &impl Kv) -> Result<R, Error> {
///     println!("{txn}");
///     txn.commit(kv).await
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not something that a transaction yields",
    note = "in a generic function, add the bound `R: Output`"
)]
pub trait Output: Sized {
    #[doc(hidden)]
    fn read(parts: &mut Parts) -> Result<Self, Error>;
}

/// One step in reading an output.
pub(crate) enum Part {
    Reply(ResponseOp),
    Listing(GivenParts),
    Held(bool),
    Revision,
    Len(usize),
}

/// The parts not yet read. It has no public name, which seals [`Output`].
#[expect(unnameable_types, reason = "that is what seals")]
pub struct Parts {
    rest: std::vec::IntoIter<Part>,
    revision: i64,
}

impl Parts {
    pub(super) fn new(parts: Vec<Part>, revision: i64) -> Parts {
        Parts {
            rest: parts.into_iter(),
            revision,
        }
    }

    /// The parts of an `Option<Entry>`.
    pub(crate) fn of_entry(entry: Option<KeyValue>, revision: i64) -> Parts {
        let page = RangeResponse {
            kvs: entry.into_iter().collect(),
            ..RangeResponse::default()
        };
        Parts::new(vec![Part::Reply(ResponseOp::Range(page))], revision)
    }

    /// Whether the first condition held, if the output starts with one.
    pub(crate) fn first_condition(&self) -> Option<bool> {
        if let Some(Part::Held(held)) = self.rest.as_slice().first() {
            Some(*held)
        } else {
            None
        }
    }

    /// Whether the output needs the reply to some op.
    pub(crate) fn has_replies(&self) -> bool {
        self.rest
            .as_slice()
            .iter()
            .any(|part| matches!(part, Part::Reply(_)))
    }

    fn reply(&mut self) -> Result<ResponseOp, Error> {
        if let Some(Part::Reply(reply)) = self.rest.next() {
            Ok(reply)
        } else {
            Err(bad_reply())
        }
    }

    fn len(&mut self) -> Result<usize, Error> {
        if let Some(Part::Len(len)) = self.rest.next() {
            Ok(len)
        } else {
            Err(bad_reply())
        }
    }

    /// The parts that the next reply's listing was given, if it is of one.
    fn given_parts(&mut self) -> GivenParts {
        let Some(Part::Listing(given)) = self.rest.as_slice().first() else {
            return GivenParts::default();
        };
        let given = given.clone();
        self.rest.next();
        given
    }

    fn decoded<V: FromStored, K: EntryKey>(
        &self,
        entry: Entry<Vec<u8>, K>,
    ) -> Result<Entry<V, K>, Error> {
        entry.decoded().map_err(|error| {
            error.with_note(format_args!(
                "the transaction ran at revision {}",
                self.revision
            ))
        })
    }

    /// Decodes the entries that a listing has. The others may hold anything.
    fn listed<V: FromStored, K: EntryKey>(
        &self,
        kvs: Vec<KeyValue>,
        given: &GivenParts,
    ) -> Result<Vec<Entry<V, K>>, Error> {
        let entries = kvs
            .into_iter()
            .filter_map(|kv| Entry::from_wire(kv).listed(given));
        entries.map(|entry| self.decoded(entry)).collect()
    }
}

/// Leaves the reading for later. A task can return the parts of an output that is not `Send`.
#[diagnostic::do_not_recommend]
impl Output for Parts {
    fn read(parts: &mut Parts) -> Result<Parts, Error> {
        Ok(Parts::new(parts.rest.by_ref().collect(), parts.revision))
    }
}

impl Output for () {
    fn read(_: &mut Parts) -> Result<(), Error> {
        Ok(())
    }
}

impl<V: Decode> Output for Option<Entry<V>> {
    fn read(parts: &mut Parts) -> Result<Self, Error> {
        let mut kvs = match parts.reply()? {
            ResponseOp::Put(put) => {
                return put
                    .prev_kv
                    .map(|kv| parts.decoded(Entry::from_wire(kv)))
                    .transpose();
            }
            ResponseOp::Range(range) => range.kvs,
            ResponseOp::DeleteRange(delete) => delete.prev_kvs,
            ResponseOp::Txn(_) => return Err(bad_reply()),
        };
        if kvs.len() > 1 {
            Err(bad_reply())
        } else {
            kvs.pop()
                .map(|kv| parts.decoded(Entry::from_wire(kv)))
                .transpose()
        }
    }
}

impl<V: Decode, K: EntryKey> Output for Vec<Entry<V, K>> {
    fn read(parts: &mut Parts) -> Result<Self, Error> {
        let given = parts.given_parts();
        let ResponseOp::DeleteRange(delete) = parts.reply()? else {
            return Err(bad_reply());
        };
        parts.listed(delete.prev_kvs, &given)
    }
}

impl<V: FromStored, K: EntryKey> Output for Page<V, K> {
    fn read(parts: &mut Parts) -> Result<Self, Error> {
        let given = parts.given_parts();
        let ResponseOp::Range(RangeResponse { kvs, more, count }) = parts.reply()? else {
            return Err(bad_reply());
        };
        Ok(Page {
            entries: parts.listed(kvs, &given)?,
            more,
            total: count.try_into().map_err(|_| bad_reply())?,
        })
    }
}

impl Output for u64 {
    fn read(parts: &mut Parts) -> Result<u64, Error> {
        let count = match parts.reply()? {
            ResponseOp::Range(range) => range.count,
            ResponseOp::DeleteRange(delete) => delete.deleted,
            ResponseOp::Put(_) | ResponseOp::Txn(_) => return Err(bad_reply()),
        };
        count.try_into().map_err(|_| bad_reply())
    }
}

impl Output for Revision {
    fn read(parts: &mut Parts) -> Result<Revision, Error> {
        if let Some(Part::Revision) = parts.rest.next() {
            Ok(parts.revision.into())
        } else {
            Err(bad_reply())
        }
    }
}

/// A hand-made nested transaction is planned as an `if` whose arms yield every reply.
impl Output for ResponseOp {
    fn read(parts: &mut Parts) -> Result<Self, Error> {
        match parts.rest.next() {
            Some(Part::Reply(reply)) => Ok(reply),
            Some(Part::Held(succeeded)) => Ok(ResponseOp::Txn(Response {
                header: ResponseHeader::default(),
                succeeded,
                responses: Output::read(parts)?,
            })),
            _ => Err(bad_reply()),
        }
    }
}

impl<T: Output, E: Output> Output for Branch<T, E> {
    fn read(parts: &mut Parts) -> Result<Self, Error> {
        match parts.rest.next() {
            Some(Part::Held(true)) => T::read(parts).map(Branch::Then),
            Some(Part::Held(false)) => E::read(parts).map(Branch::Else),
            _ => Err(bad_reply()),
        }
    }
}

/// An output, and the way to it through a chain of `else if`s.
pub(crate) struct Traced<R> {
    /// How many conditions failed before the first that held.
    pub(crate) failed_conditions: usize,
    /// An error if a value does not decode. The way is known all the same.
    pub(crate) output: Result<R, Error>,
}

impl<R: Output> Output for Traced<R> {
    fn read(parts: &mut Parts) -> Result<Self, Error> {
        let rest = parts.rest.as_slice().iter();
        let failed = rest.take_while(|part| matches!(part, Part::Held(false)));
        Ok(Traced {
            failed_conditions: failed.count(),
            output: R::read(parts),
        })
    }
}

impl<R: Output> Output for Vec<R> {
    fn read(parts: &mut Parts) -> Result<Self, Error> {
        (0..parts.len()?).map(|_| R::read(parts)).collect()
    }
}

impl<R: Output> Output for Option<R> {
    fn read(parts: &mut Parts) -> Result<Self, Error> {
        (parts.len()? > 0).then(|| R::read(parts)).transpose()
    }
}

macro_rules! tuple {
    ($($name:ident)+) => {
        impl<$($name: Output),+> Output for ($($name,)+) {
            fn read(parts: &mut Parts) -> Result<Self, Error> {
                Ok(($($name::read(parts)?,)+))
            }
        }
    };
}

txn_core::__for_each_tuple!(tuple);

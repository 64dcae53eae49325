//! A reply to a typed output.

mod packing;
mod read;
mod shape;
mod values;

use std::fmt;
use std::marker::PhantomData;

pub(crate) use packing::{Packed, Packing};
pub use read::Output;
pub(crate) use read::{Parts, Traced};
pub(crate) use shape::{Additions, Detour, Exit, Exits, Fork, Layout, Root, Shape, Slot};
pub use values::{Entry, Page};
pub(crate) use values::{ShownKey, decode_at};

use txn_core::error::Error;

use crate::wire::Response;

/// Reads the reply to the request that [`Txn::into_request`](crate::Txn::into_request) gave with it.
pub struct Decoder<R> {
    shape: Shape,
    output: PhantomData<fn() -> R>,
}

impl<R> Decoder<R> {
    pub(crate) fn new(shape: Shape) -> Self {
        Decoder {
            shape,
            output: PhantomData,
        }
    }
}

impl<R: Output> Decoder<R> {
    /// The transaction's output.
    ///
    /// # Errors
    /// [`Decode`](crate::ErrorKind::Decode) if a value is not of its type, or if `response` does
    /// not fit the request.
    pub fn decode(&self, response: Response) -> Result<R, Error> {
        R::read(&mut self.shape.unpack(response)?)
    }
}

impl<R> Clone for Decoder<R> {
    fn clone(&self) -> Self {
        Decoder::new(self.shape.clone())
    }
}

impl<R> fmt::Debug for Decoder<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").finish_non_exhaustive()
    }
}

//! Writes JSON, reads it with errors that do not quote it, and merges it.

mod draft;
mod elements;
mod finite;
mod merge;
mod origin;
mod tree;

use serde::Serialize;
use serde::de::{DeserializeOwned, Error as _};
use serde_json::Error;

use super::text::trimmed;
use super::traits::{Decode, Encode};
use super::wrappers::Json;
use crate::error::BoxError;
use finite::Finite;

#[diagnostic::do_not_recommend]
impl<T: Serialize> Encode for Json<T> {
    fn encode(&self) -> Result<Vec<u8>, BoxError> {
        Ok(serde_json::to_vec(&Finite(&self.0))?)
    }

    fn merge(old: &[u8], new: Vec<u8>) -> Result<Vec<u8>, BoxError>
    where
        Self: Decode,
    {
        // This does not refuse infinity, since the closure may have mended a value that reads as one.
        merge::merge(old, new, |text| {
            Ok(serde_json::to_vec(&Self::decode(text.to_vec())?.0)?)
        })
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned> Decode for Json<T> {
    fn decode(bytes: Vec<u8>) -> Result<Self, BoxError> {
        Ok(Json(
            serde_json::from_str(trimmed(&bytes)?).map_err(redact)?,
        ))
    }
}

/// How those of serde's messages start that go on to quote the input.
const QUOTING: [&str; 4] = [
    "invalid type: ",
    "invalid value: ",
    "unknown variant ",
    "unknown field ",
];

/// Cuts the input out of a message such as `invalid type: string "secret", expected u8`.
fn redact(error: Error) -> Error {
    let message = error.to_string();
    if !QUOTING.iter().any(|start| message.starts_with(start)) {
        return error;
    }
    // The input may itself hold these words, so only the last of them is serde's own.
    let end = message
        .rfind(", expected ")
        .max(message.rfind(", there are no "));
    match end.and_then(|end| message.split_at_checked(end)) {
        Some((found, expected)) => {
            let kind = found.split(['`', '"']).next().unwrap_or_default();
            // serde_json takes the line and the column back from the end of the message.
            Error::custom(format_args!("{}{expected}", kind.trim_end()))
        }
        None => error,
    }
}

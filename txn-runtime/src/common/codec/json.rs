//! Reads JSON, with errors that do not quote it.

use serde::de::{DeserializeOwned, Error as _};
use serde_json::{Error, from_slice, from_str};

use super::surroundings::{BOM, explain, trim};
use crate::common::error::BoxError;

/// How those of serde's messages start that go on to quote the input.
const QUOTING: [&str; 4] = [
    "invalid type: ",
    "invalid value: ",
    "unknown variant ",
    "unknown field ",
];

/// Reads `bytes` as a `T`, ignoring any padding around the JSON.
pub(super) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, BoxError> {
    let bytes = bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes);
    let error = match from_slice(bytes) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    // JSON itself allows only four kinds of blank. The first error is the one to report, as its
    // line and column are those of the stored text.
    if error.is_syntax()
        && let Ok(text) = str::from_utf8(bytes)
        && let Ok(value) = from_str(trim(text))
    {
        return Ok(value);
    }
    // If the type does take a string, its quotes are not the mistake.
    let quotes_may_be_wrong = !error.is_data() || error.to_string().starts_with("invalid type");
    let error = redact(error).into();
    Err(if quotes_may_be_wrong {
        explain(error, bytes)
    } else {
        error
    })
}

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

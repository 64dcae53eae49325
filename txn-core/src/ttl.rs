//! The range of a `ttl`, which is the same in both dialects.

use std::time::Duration;

use crate::error::{Error, invalid};
use crate::printing::Literal;

/// The longest `ttl`. Redis fails on one that overflows its clock, and a script that fails halfway
/// keeps its earlier writes.
const MAX_TTL: Duration = Duration::from_secs(u32::MAX as u64);

/// The `ttl` of `key` in whole milliseconds, rounded up so that the key never ends early.
pub fn ttl_millis(key: &[u8], ttl: Duration) -> Result<u64, Error> {
    match u64::try_from(ttl.as_nanos().div_ceil(1_000_000)) {
        Ok(millis @ 1..) if ttl <= MAX_TTL => Ok(millis),
        _ => Err(invalid(format!(
            "the ttl of {} must be above zero and at most {MAX_TTL:?}, not {ttl:?}",
            Literal(key)
        ))),
    }
}

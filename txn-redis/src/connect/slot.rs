//! The slots among which a cluster shares out its keys.

use std::collections::HashMap;
use std::sync::LazyLock;

pub(crate) use redis::cluster_routing::Slot;

use txn_core::error::{Error, invalid};
use txn_core::printing::Literal;

use crate::failure;

/// The number by which the servers know `slot`. The `redis` crate keeps it private.
pub(crate) fn number(slot: Slot) -> u16 {
    static NUMBERS: LazyLock<HashMap<Slot, u16>> = LazyLock::new(|| {
        (0..u16::MAX)
            .map_while(|number| Some((Slot::new(number)?, number)))
            .collect()
    });
    NUMBERS.get(&slot).copied().unwrap_or_default()
}

/// The one slot of all `keys`, or `None` if there are none.
pub(crate) fn of_all<'a>(keys: impl IntoIterator<Item = &'a [u8]>) -> Result<Option<Slot>, Error> {
    let mut keys = keys.into_iter();
    let Some(first) = keys.next() else {
        return Ok(None);
    };
    let slot = Slot::for_key(first);
    match keys.find(|key| Slot::for_key(key) != slot) {
        None => Ok(Some(slot)),
        Some(other) => Err(invalid(format!(
            "{}; here they are {} and {}",
            failure::CROSS_SLOT,
            Literal(first),
            Literal(other)
        ))),
    }
}

/// A key that is made of `name` and `suffix`, and lies in the slot of `name`.
///
/// If `name` has no hash tag, it becomes the tag. A name that holds `}` cannot be one, so it gets the
/// least number that has its slot as a tag. Each slot has such a number below 110,000.
pub(crate) fn key_beside(name: &[u8], suffix: &[u8]) -> Vec<u8> {
    let slot = Slot::for_key(name);
    let plain = [name, suffix].concat();
    let braced = [b"{", name, b"}", suffix].concat();
    let numbered = (0..u32::MAX)
        .map(|number| format!("{{{number}}}"))
        .filter(|tag| Slot::for_key(tag) == slot)
        .map(|tag| [tag.as_bytes(), name, suffix].concat());
    let mut candidates = [plain, braced].into_iter().chain(numbered);
    let found = candidates.find(|key| Slot::for_key(key) == slot);
    found.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_slot_has_the_number_that_redis_gives_it() {
        assert_eq!(number(Slot::for_key("foo")), 12_182);
    }

    #[test]
    fn small_numbers_reach_every_slot() {
        let slots = (0..110_000).map(|number| Slot::for_key(number.to_string()));
        assert_eq!(slots.collect::<HashSet<_>>().len(), 16_384);
    }
}

//! What a loop knows of one key.

use txn_core::codec::Decode;
use txn_core::error::{Error, SetOutcome};

use crate::send::call::Call;
use crate::txn;
use crate::txn::output::{Entry, decode_at};

/// The key's value at one revision. A missing key has revision 0.
#[derive(Clone, Default)]
pub(crate) struct KeyState {
    pub value: Option<Vec<u8>>,
    pub modrev: i64,
    /// Whether it may have a lease. `keep lease` costs etcd two reads, so a put asks for it only then.
    /// That is safe because a key cannot gain a lease without a new `modrev`.
    pub leased: bool,
}

impl KeyState {
    /// Reads the key.
    pub(crate) async fn read(call: &Call, key: &[u8]) -> Result<KeyState, Error> {
        call.read(txn! { get key }).await.map(KeyState::of)
    }

    pub(crate) fn of(entry: Option<Entry>) -> KeyState {
        KeyState {
            modrev: entry.as_ref().map_or(0, |entry| entry.mod_revision.get()),
            leased: entry.as_ref().is_some_and(|entry| entry.lease.is_some()),
            value: entry.map(|entry| entry.value),
        }
    }

    pub(crate) fn decode<V: Decode>(&self, key: &[u8]) -> Result<Option<V>, Error> {
        let decode = |bytes| decode_at(key, bytes, self.modrev.into());
        self.value
            .clone()
            .map(decode)
            .transpose()
            .map_err(Error::into_not_executed)
    }
}

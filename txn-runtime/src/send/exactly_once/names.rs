//! Where the markers are kept.

use txn_core::error::Error;
use txn_core::key::{AsKey, filled};

use crate::wire::namespace::Namespace;

/// The markers of one store.
pub(crate) struct Markers {
    /// A full key.
    prefix: Result<Vec<u8>, Error>,
}

impl Markers {
    pub(crate) fn new(namespace: &Namespace, prefix: &impl AsKey) -> Markers {
        let prefix = namespace.full_name(
            &filled(prefix).for_recipe().entered(),
            "the prefix given to `with_exactly_once`",
            b"",
        );
        Markers { prefix }
    }

    /// What the full key of every marker starts with.
    pub(super) fn prefix(&self) -> Result<&[u8], Error> {
        self.prefix.as_deref().map_err(Error::clone)
    }
}

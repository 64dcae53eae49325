//! The queue of a lock or an election: the keys directly under `name/`, oldest first.

use crate::common::error::{Error, invalid};
use crate::common::key::{AsKey, bytes_of};
use crate::store::Store;
use crate::store::call::Call;
use crate::txn;
use crate::txn::output::{Entry, Page};

/// How many keys to read in the hope that one is a member. Deeper keys belong to other names.
pub(crate) const FEW: usize = 16;

/// The keys of one name.
#[derive(Clone)]
pub(crate) struct Queue {
    pub prefix: Vec<u8>,
}

impl Queue {
    pub(crate) fn named(name: &[u8]) -> Result<Queue, Error> {
        if name.is_empty() {
            return Err(invalid("the name of a lock or an election is empty"));
        }
        Ok(Queue {
            prefix: [name, b"/"].concat(),
        })
    }

    /// The first entry of `page` that is in this queue.
    pub(crate) fn member<V>(
        &self,
        page: Page<V>,
        wanted: impl Fn(&Entry<V>) -> bool,
    ) -> Option<Entry<V>> {
        let is_member = |key: &[u8]| {
            key.strip_prefix(self.prefix.as_slice())
                .is_some_and(|rest| !rest.contains(&b'/'))
        };
        page.into_iter()
            .find(|entry| is_member(&entry.key) && wanted(entry))
    }

    /// The holder of the lock, or the leader.
    pub(crate) async fn first(&self, call: &Call) -> Result<Option<Entry>, Error> {
        let mut limit = FEW;
        loop {
            let page = call
                .read(txn! { get prefix self.prefix order by createrev limit limit })
                .await?;
            let more = page.more;
            match self.member(page, |_| true) {
                None if more && limit == FEW => limit = usize::MAX,
                found => return Ok(found),
            }
        }
    }
}

impl<K> Store<K> {
    /// The entry of the election's current leader. Its value is what that leader campaigned with.
    pub async fn leader(&self, name: impl AsKey) -> Result<Option<Entry>, Error> {
        Queue::named(bytes_of(&name))?
            .first(&Call::start(&self.link))
            .await
    }
}

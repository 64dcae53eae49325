//! The queue of a lock or an election: the keys directly under `name/`, oldest first.

use super::call::Call;
use crate::error::{Error, invalid};
use crate::output::{Entry, Page};
use crate::txn;

/// How many keys to read in the hope that one is a member. Deeper keys belong to other names.
pub const FEW: usize = 16;

/// The keys of one name.
#[derive(Clone)]
pub struct Queue {
    pub prefix: Vec<u8>,
}

impl Queue {
    pub fn named(name: &[u8]) -> Result<Queue, Error> {
        if name.is_empty() {
            return Err(invalid("the name of a lock or an election is empty"));
        }
        Ok(Queue {
            prefix: [name, b"/"].concat(),
        })
    }

    /// The first entry of `page` that is in this queue.
    pub fn member<V>(&self, page: Page<V>, wanted: impl Fn(&Entry<V>) -> bool) -> Option<Entry<V>> {
        let is_member = |key: &[u8]| {
            key.strip_prefix(self.prefix.as_slice())
                .is_some_and(|rest| !rest.contains(&b'/'))
        };
        page.into_iter()
            .find(|entry| is_member(&entry.key) && wanted(entry))
    }

    /// The holder of the lock, or the leader.
    pub async fn first(&self, call: &Call) -> Result<Option<Entry>, Error> {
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

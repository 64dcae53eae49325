//! The store with its clock and its watch streams: what all connections share.
//!
//! No task runs here. Leases that are due expire whenever anybody looks, and an open stream looks
//! when the next is due.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use tokio::time::Instant;
use txn_core::keep_alive::Renewal;
use txn_core::retry::after;

use super::state::State;
use super::watches::Watches;

/// The keys, history and leases of a [`MemoryKv`](crate::testing::MemoryKv) at one moment, from its
/// [`back_up`](crate::testing::MemoryKv::back_up).
#[derive(Clone)]
pub struct Backup {
    state: State,
    /// The time to live of each lease that has one.
    ttls: Vec<(i64, Duration)>,
}

impl fmt::Debug for Backup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backup")
            .field("revision", &self.state.revision())
            .finish_non_exhaustive()
    }
}

#[derive(Default)]
pub(super) struct Server {
    state: State,
    /// How many transactions have arrived.
    pub(super) requests: u32,
    /// The time to live and the expiry of each lease that has them.
    timed: BTreeMap<i64, (Duration, Instant)>,
    by_expiry: BTreeSet<(Instant, i64)>,
    /// The open streams, by a number of their own.
    pub(super) streams: BTreeMap<u64, Watches>,
    last_stream: u64,
}

impl Server {
    /// Runs `action` on the store as it is now, and tells the watches of all that has changed.
    pub(super) fn act<R>(&mut self, action: impl FnOnce(&mut State) -> R) -> R {
        while let Some(&(_, lease)) = self
            .by_expiry
            .first()
            .filter(|(expiry, _)| *expiry <= Instant::now())
        {
            self.stop_clock(lease);
            self.publish(|state| state.revoke(lease));
        }
        self.publish(action)
    }

    fn publish<R>(&mut self, action: impl FnOnce(&mut State) -> R) -> R {
        let before = self.state.revision();
        let result = action(&mut self.state);
        let revision = self.state.revision();
        if revision > before && !self.streams.is_empty() {
            let changes: Vec<_> = self.state.changes_from(revision).collect();
            self.streams
                .values_mut()
                .for_each(|watches| watches.publish(revision, &changes));
        }
        result
    }

    pub(super) fn grant(&mut self, ttl: Duration) -> i64 {
        let lease = self.act(State::grant);
        self.start_clock(lease, ttl);
        lease
    }

    pub(super) fn renew(&mut self, lease: i64) -> Renewal {
        if !self.act(|state| state.has_lease(lease)) {
            return Renewal::Gone;
        }
        if let Some(ttl) = self.stop_clock(lease) {
            self.start_clock(lease, ttl);
        }
        Renewal::Confirmed
    }

    pub(super) fn revoke(&mut self, lease: i64) {
        self.stop_clock(lease);
        self.act(|state| state.revoke(lease));
    }

    fn start_clock(&mut self, lease: i64, ttl: Duration) {
        let expiry = after(ttl);
        self.timed.insert(lease, (ttl, expiry));
        self.by_expiry.insert((expiry, lease));
    }

    fn stop_clock(&mut self, lease: i64) -> Option<Duration> {
        let (ttl, expiry) = self.timed.remove(&lease)?;
        self.by_expiry.remove(&(expiry, lease));
        Some(ttl)
    }

    pub(super) fn next_expiry(&self) -> Option<Instant> {
        self.by_expiry.first().map(|(expiry, _)| *expiry)
    }

    pub(super) fn back_up(&mut self) -> Backup {
        Backup {
            state: self.act(|state| state.clone()),
            ttls: self
                .timed
                .iter()
                .map(|(id, (ttl, _))| (*id, *ttl))
                .collect(),
        }
    }

    /// Starts anew from `backup`. That breaks every stream, and gives each lease its full time.
    pub(super) fn restore(&mut self, backup: &Backup) {
        self.streams.clear();
        self.state.restore(&backup.state);
        self.timed.clear();
        self.by_expiry.clear();
        for &(lease, ttl) in &backup.ttls {
            self.start_clock(lease, ttl);
        }
    }

    /// The streams of one connection, and the store that they are about.
    pub(super) fn streams_of(
        &mut self,
        connection: u64,
    ) -> impl Iterator<Item = (&mut Watches, &State)> {
        self.act(|_| ());
        self.streams
            .values_mut()
            .filter(move |watches| watches.connection == connection)
            .map(|watches| (watches, &self.state))
    }

    pub(super) fn open_stream(&mut self, connection: u64) -> u64 {
        self.last_stream += 1;
        self.streams
            .insert(self.last_stream, Watches::new(connection));
        self.last_stream
    }

    /// One stream's watches, and the store that they are about.
    pub(super) fn stream(&mut self, number: u64) -> Option<(&mut Watches, &State)> {
        self.act(|_| ());
        Some((self.streams.get_mut(&number)?, &self.state))
    }
}

//! Tells whether etcd's queue of replies for one stream may have been full.
//!
//! etcd does not say, but there is a bound. Suppose that we had received `n` replies when we sent a
//! probe, and that the member answered it at revision `r`. A reply with a later revision than `r`
//! entered the queue after those `n` had left it. So only the replies in between were ahead of it.

use std::collections::VecDeque;

/// How many replies with events etcd queues for one stream.
const CAPACITY: u64 = 128;

/// After how many replies a probe is sent, so that the bound stays well below the capacity.
const PROBE_EVERY: u64 = CAPACITY / 4;

#[derive(Default)]
pub(super) struct ServerQueue {
    /// How many replies have come through it.
    pub(super) received: u64,
    /// The revision in the header of the latest.
    revision: i64,
    /// How many had certainly left the queue when the latest entered it.
    left: u64,
    /// `n` and `r` of the probes that no reply has passed yet.
    probes: VecDeque<(u64, i64)>,
}

impl ServerQueue {
    /// Notes the answer to a probe that was sent when `received` replies had come.
    pub(super) fn note_probe(&mut self, received: u64, revision: i64) {
        if received > self.probed() {
            self.probes.push_back((received, revision));
        }
    }

    pub(super) fn note_reply(&mut self, revision: i64) {
        while let Some(&(received, _)) = self.probes.front().filter(|probe| probe.1 < revision) {
            self.left = received;
            self.probes.pop_front();
        }
        self.received += 1;
        self.revision = revision;
    }

    /// Notes that a watch was cancelled at `revision`, while replies were flowing. etcd discards
    /// those that it had queued for that watch, which are at most one for each revision.
    pub(super) fn note_cancel(&mut self, revision: i64) {
        let discarded = revision.saturating_sub(self.revision).try_into();
        self.received += discarded.unwrap_or(0).min(CAPACITY);
        self.revision = self.revision.max(revision);
    }

    pub(super) fn may_have_been_full(&self) -> bool {
        self.received - self.left >= CAPACITY
    }

    pub(super) fn wants_probe(&self) -> bool {
        self.received - self.probed() >= PROBE_EVERY
    }

    /// How many replies had come when the latest answered probe was sent.
    fn probed(&self) -> u64 {
        self.probes.back().map_or(self.left, |probe| probe.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether 1,000 replies may have filled the queue, if the member is `lead` revisions ahead of them.
    fn fills_at(lead: i64) -> bool {
        let mut queue = ServerQueue::default();
        (1..=1000).any(|revision| {
            queue.note_reply(revision);
            if queue.wants_probe() {
                queue.note_probe(queue.received, revision + lead);
            }
            queue.may_have_been_full()
        })
    }

    #[test]
    fn a_busy_stream_is_suspected_only_if_its_replies_are_far_behind_the_member() {
        assert!(!fills_at(0) && !fills_at(90));
        assert!(fills_at(128));
    }

    #[test]
    fn the_replies_that_a_cancel_may_have_discarded_count() {
        let mut queue = ServerQueue::default();
        queue.note_reply(10);
        queue.note_cancel(12);
        assert!(!queue.may_have_been_full());
        queue.note_cancel(500);
        assert!(queue.may_have_been_full());
    }
}

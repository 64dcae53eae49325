//! What holds only for the stream that is open now.
//!
//! A quiet watch cannot tell "nothing has changed" from "the change is still on its way", and
//! etcd's progress replies may overtake events. So the stream's position moves on in *rounds*. A
//! round begins when a probe shows the member at some revision. While any watch lacks an event from
//! before that, etcd keeps sending such events. When none has come for [`CALM`], and a further
//! probe shows that the stream still flows, every watch is taken to have reached that revision.
//!
//! A server that is catching up thousands of watches can be later than that. So a reader that wants
//! to resume from such a position first checks it against the keys.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;
use txn_core::error::Error;

use super::server_queue::ServerQueue;

/// Five times the interval at which etcd serves the watches that are behind.
const CALM: Duration = Duration::from_millis(500);

/// Our own name for a watch. The server's id comes later, and lasts only as long as the stream.
pub(super) type WatchNumber = u64;

/// A command that awaits its answer. `received` counts the replies with events before it was sent.
pub(super) enum Sent {
    Create(WatchNumber),
    Probe { at: Instant, received: u64 },
    Cancel { id: i64, received: u64 },
}

#[derive(Default)]
pub(super) struct Round {
    pub(super) number: u64,
    /// The member's revision when it began.
    pub(super) revision: i64,
    /// From when a probe ends it. The first round ends with the first probe.
    pub(super) ends: Option<Instant>,
    /// Whether the server's queue may have been full during it.
    pub(super) is_crowded: bool,
}

impl Round {
    pub(super) fn next(&self, revision: i64) -> Round {
        Round {
            number: self.number + 1,
            revision,
            ends: Some(Instant::now() + CALM),
            is_crowded: false,
        }
    }

    pub(super) fn note_event(&mut self, revision: i64) {
        if revision <= self.revision {
            self.ends = Some(Instant::now() + CALM);
        }
    }
}

#[derive(Default)]
pub(super) struct Connection {
    /// Whether its member has been shown to be current. Until then no watch is created.
    pub(super) is_healthy: bool,
    /// Why it must be given up.
    pub(super) verdict: Option<Error>,
    /// Whether etcd has refused a watch on it.
    pub(super) has_refused: bool,
    pub(super) last_reply: Option<Instant>,

    pub(super) wants_probe: bool,
    pub(super) probes_sent: u64,
    pub(super) probes_answered: u64,
    /// The member's revision in the latest of those answers. `etcd grpc-proxy` gives 0.
    pub(super) probed_revision: i64,
    /// The highest revision in any reply.
    pub(super) member_revision: i64,

    pub(super) sent: VecDeque<Sent>,
    pub(super) to_cancel: VecDeque<i64>,
    pub(super) numbers: HashMap<i64, WatchNumber>,
    pub(super) next_id: i64,

    pub(super) queue: ServerQueue,
    pub(super) round: Round,
    /// The revision up to which the watches that are in step have had every event.
    pub(super) position: i64,
    /// Whether some watch may not be in step.
    pub(super) has_stragglers: bool,
    pub(super) wants_audit: bool,
}

impl Connection {
    /// Takes the oldest unanswered create or probe. The cancels before it have been dealt with.
    pub(super) fn answered(&mut self) -> Option<Sent> {
        std::iter::from_fn(|| self.sent.pop_front())
            .find(|sent| !matches!(sent, Sent::Cancel { .. }))
    }
}

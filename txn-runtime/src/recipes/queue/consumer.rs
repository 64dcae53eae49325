//! Picks ready jobs from the backlog, and claims them.

use std::iter::RepeatN;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use txn_core::branch::Branch;
use txn_core::error::{Error, Outcome, bad_reply};

use super::backlog::{Backlog, Candidate, Heard};
use super::claim::{Claim, Tenure};
use super::contention::Rank;
use super::format::Kind;
use super::progress::Progress;
use super::requests::{self, Answer, ClaimedJob, Won};
use super::retries::Retries;
use super::shared::SharedQueue;
use crate::live::waiter::retry_outages;
use crate::recipes::leased_key::{LeasedKey, with_key_in_doubt};
use crate::recipes::session::Session;
use crate::txn::Txn;

/// How long a consumer whose try was refused waits for its backlog to hear why.
const PATIENCE: Duration = Duration::from_millis(250);

/// A queue, with the settings of whoever claims from it.
#[derive(Clone)]
pub(super) struct Consumer {
    pub(super) queue: Arc<SharedQueue>,
    pub(super) retries: Retries,
}

/// Jobs that one consumer is about to claim. Until this is dropped, the others of its queue pass them over.
pub(super) struct Picks {
    queue: Arc<SharedQueue>,
    candidates: Vec<Candidate>,
    /// How often the backlog had been listed when they were picked.
    listings: u64,
    /// Whether etcd has answered the try for them.
    is_answered: bool,
}

impl Consumer {
    /// Waits for a job, through any outage, and claims it.
    pub(super) async fn claim(&self, session: &Session) -> Result<Claim, Error> {
        // A try that failed may have left a claim, which then counts until it has been given back.
        let mut is_in_doubt = false;
        loop {
            let tried = async { self.take(session, self.pick(|| 1).await?).await }.await;
            is_in_doubt |= matches!(&tried, Err(error) if error.outcome() == Outcome::Unknown);
            match retry_outages(tried).await {
                Ok(claims) => {
                    if let Some(claim) = claims.unwrap_or_default().pop() {
                        return Ok(claim);
                    }
                }
                Err(error) if is_in_doubt => return Err(with_key_in_doubt(error)),
                Err(error) => return Err(error),
            }
        }
    }

    /// Claims a job, if one is ready.
    pub(super) async fn try_claim(&self, session: &Session) -> Result<Option<Claim>, Error> {
        self.queue.catch_up(session).await?;
        loop {
            let picks = self.picks(|backlog| {
                let rank = backlog.draw_rank();
                let ready = backlog.pick(rank, 1);
                if ready.is_empty() {
                    return Vec::from_iter(backlog.pick_resting());
                }
                ready
            });
            let Some(picks) = picks else {
                return Ok(None);
            };
            if let Some(claim) = self.take(session, picks).await?.pop() {
                return Ok(Some(claim));
            }
        }
    }

    /// Waits until some jobs are worth a try, and picks as many as `limit` then allows.
    pub(super) async fn pick(&self, limit: impl Fn() -> usize) -> Result<Picks, Error> {
        loop {
            let drawn = self.queue.wait_for(|backlog| {
                let rank = backlog.draw_rank();
                let first = backlog.first_ready()?;
                let steps = backlog.contention.hold_back(rank, backlog.ready_count());
                Some((first, rank, steps))
            });
            let (first, rank, steps) = drawn.await?;
            if self.hold_back(&first, rank, steps).await?
                && let Some(picks) = self.picks(|backlog| backlog.pick(rank, limit()))
            {
                return Ok(picks);
            }
        }
    }

    /// Waits until it is our turn, which is sooner if jobs arrive. False if a rival takes `first`.
    async fn hold_back(
        &self,
        first: &[u8],
        rank: Rank,
        steps: RepeatN<Duration>,
    ) -> Result<bool, Error> {
        // Each step has a timer of its own, so that a stall of this process uses up only one.
        for step in steps {
            let decided = self.queue.wait_for(|backlog| {
                let has_enough = rank.is_reached_by(backlog.ready_count());
                (has_enough || !backlog.is_ready(first)).then_some(has_enough)
            });
            if let Ok(is_our_turn) = timeout(step, decided).await {
                return is_our_turn;
            }
        }
        Ok(true)
    }

    fn picks(&self, pick: impl FnOnce(&mut Backlog) -> Vec<Candidate>) -> Option<Picks> {
        let (candidates, listings) = self.queue.with_backlog(|backlog| {
            backlog.run_timers();
            (pick(backlog), backlog.listings())
        });
        (!candidates.is_empty()).then(|| Picks {
            queue: Arc::clone(&self.queue),
            candidates,
            listings,
            is_answered: false,
        })
    }

    /// Tries for `picks` in one request, and gives the claims that were won and are to be served.
    pub(super) async fn take(&self, session: &Session, picks: Picks) -> Result<Vec<Claim>, Error> {
        let began = Instant::now();
        let (bid, answer) = Bid::new(self, session, picks).send().await?;
        let (picks, won) = bid.read(answer);
        self.learn(picks, won.len(), began).await;

        let mut claims = Vec::new();
        for claim in won {
            if self.retries.are_used_up(claim.failures) {
                claim.bury_unserved().await?;
            } else {
                claims.push(claim);
            }
        }
        Ok(claims)
    }

    /// Adjusts to how a try went. A job that was only cancelled is no sign of a rival.
    async fn learn(&self, picks: Picks, won: usize, began: Instant) {
        let mut is_loss = false;
        if let (0, Some(first)) = (won, picks.candidates.first()) {
            // The backlog is behind, so a pick from it now would likely be refused too.
            let heard = self.queue.wait_for(|backlog| backlog.heard_of(first));
            is_loss = matches!(timeout(PATIENCE, heard).await, Ok(Ok(Heard::Claimed)));
        }
        self.queue.with_backlog(|backlog| {
            backlog.contention.note_round_trip(began.elapsed());
            if is_loss {
                backlog.contention.note_loss();
            } else if won == picks.candidates.len() {
                backlog.contention.note_win();
            }
        });
    }
}

impl Drop for Picks {
    fn drop(&mut self) {
        self.queue.update(|backlog| {
            // A restore since the pick may have undone what etcd answered.
            let is_answered = self.is_answered && backlog.listings() == self.listings;
            for candidate in &self.candidates {
                backlog.unpick(candidate, is_answered);
            }
        });
    }
}

/// One request that tries to claim some picks.
struct Bid {
    retries: Retries,
    session: Session,
    picks: Picks,
    /// The owner and the key of each pick's claim.
    claim_keys: Vec<(String, LeasedKey)>,
    request: Txn<Answer>,
}

/// A bid that may have run. If this is dropped, the bid is sent on until etcd answers, and what it has
/// won is given back. That is the one way to be sure that no claim is left, nor counted as a failure.
struct Unanswered(Option<Bid>);

impl Bid {
    fn new(consumer: &Consumer, session: &Session, picks: Picks) -> Bid {
        let SharedQueue {
            context, layout, ..
        } = &*consumer.queue;
        let (mut claim_keys, mut tries) = (Vec::new(), Vec::new());
        for candidate in &picks.candidates {
            let (key, owner) = (
                layout.key(Kind::Claim, &candidate.name),
                session.next_name(),
            );
            tries.push(requests::claim(
                layout,
                candidate,
                &owner,
                session.id(),
                consumer.retries.max_attempts,
            ));
            claim_keys.push((
                owner.clone(),
                LeasedKey::new(session, context, key, Some(owner)),
            ));
        }
        let orphans = consumer.queue.with_backlog(Backlog::take_orphans);
        let request = requests::claim_all(layout, tries, &orphans);
        Bid {
            retries: consumer.retries,
            session: session.clone(),
            picks,
            claim_keys,
            request,
        }
    }

    async fn send(self) -> Result<(Bid, Answer), Error> {
        let call = self.picks.queue.context.call().idempotent().unbatched();
        let request = self.request.clone();
        let mut unanswered = Unanswered(Some(self));
        let sent = match request.commit(call).await {
            Err(error) if error.is_transient() && error.outcome() != Outcome::NotExecuted => {
                return Err(with_key_in_doubt(error));
            }
            sent => sent,
        };
        let bid = unanswered.0.take().ok_or_else(bad_reply)?;
        match sent {
            Ok(answer) => Ok((bid, answer)),
            Err(error) if error.outcome() == Outcome::NotExecuted => {
                bid.claim_keys
                    .iter()
                    .for_each(|(_, leased_key)| leased_key.note_gone());
                Err(error)
            }
            // Sending it again would not help, so dropping the keys removes whatever it has put.
            Err(error) => Err(with_key_in_doubt(error)),
        }
    }

    /// The claims that were won.
    fn read(self, answer: Answer) -> (Picks, Vec<Claim>) {
        let (mut picks, mut claims) = (self.picks, Vec::new());
        let Branch::Then((tries, _, revision)) = answer else {
            return (picks, claims);
        };
        picks.is_answered = true;
        for ((candidate, (owner, mut leased_key)), tried) in
            picks.candidates.iter().zip(self.claim_keys).zip(tries)
        {
            let Some(won) = Won::of(tried, revision) else {
                leased_key.note_gone();
                continue;
            };
            leased_key.note_created(won.revision);
            let leased_key = Arc::new(leased_key);
            let tenure = Tenure {
                queue: Arc::clone(&picks.queue),
                job: ClaimedJob {
                    layout: picks.queue.layout.clone(),
                    name: candidate.name.clone(),
                    owner,
                    entry: won.job,
                    has_history: candidate.was_claimed_before,
                },
                progress: Progress::of(&leased_key),
                revision: won.revision,
                listings: picks.listings,
            };
            claims.push(Claim::new(tenure, leased_key, self.retries, won.failed));
        }
        (picks, claims)
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        if let Some(bid) = self.0.take() {
            let (queue, session) = (Arc::clone(&bid.picks.queue), bid.session.clone());
            let request = bid.request.clone();
            queue.send_in_background(&session, &request, |answer| drop(bid.read(answer)));
        }
    }
}

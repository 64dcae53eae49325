//! A work queue.
//!
//! # States
//!
//! A job's state is which of its keys exist. `format.rs` spells them.
//!
//! | State | Keys |
//! |---|---|
//! | ready | the *job* key, with the job's value |
//! | claimed | also the *claim* key, which names its owner and has the owner's lease |
//! | delayed | also the claim key and a *delay* key, both on a lease that nobody renews |
//! | dead | only the *dead* key |
//!
//! So a session that ends and a delay that passes both make a job ready with no writer. A worker of
//! 0.1 knows only job keys and claim keys, and takes a delayed job for a claimed one.
//!
//! A job that has come back also has a history: the *failed* key, whose `version` counts its failures,
//! and the *returned* key, which is put when a claim ends with no failure.
//!
//! # Steps
//!
//! 1. **Add** (`new_job.rs`). Put the job key. A job with an id is put only while no job key has that id.
//! 2. **Pick** (`backlog.rs`, `contention.rs`). Choose ready jobs from a local copy of the keys.
//! 3. **Claim** (`consumer.rs`). If the job key and the claim key are as the copy had them, put the job
//!    key again, and put the claim key. If the claim before this one wrote no history, its session
//!    ended: put the failed key too. A job that is out of attempts is buried, and not handed out.
//! 4. **Settle** (`claim.rs`). If the claim key still names us, and the job key is the one that we
//!    claimed, remove the job, bury it, or write its history and give it back.
//!
//! # Invariants
//!
//! - The copy only proposes. Each write is guarded by compares that etcd decides.
//! - Each claim changes the job key's `modrev`. So one state of a job is claimed at most once, and once
//!   etcd has answered a claim, a late copy of that request does nothing.
//! - Settling ends the claim in the same step. So it happens at most once, and is safe to send again.
//! - A delayed job is claimed only after its lease has ended, or after the claimant has itself seen the
//!   same delay key for the whole delay.
//! - No two jobs ever have one name, even if they have one id. At most one job has an id at a time.

mod backlog;
mod claim;
mod consumer;
mod contention;
mod format;
mod handle;
mod in_stm;
mod job;
mod listing;
mod new_job;
mod progress;
mod requests;
mod retries;
mod shared;
mod worker;

pub use handle::Queue;
pub use job::Job;
pub use listing::{JobInfo, JobState, Jobs, QueueStats};
pub use new_job::NewJob;
pub use worker::Worker;

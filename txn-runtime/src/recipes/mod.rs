//! Sessions, locks, elections, semaphores, service registration and work queues.
//!
//! | To | Call | Which gives |
//! |---|---|---|
//! | hold keys for as long as this process lives | [`Store::session`] | a [`Session`] |
//! | exclude others | [`Session::lock`], [`Session::lock_shared`] | a [`Guard`] |
//! | limit how many run at once | [`Session::permit`] | a [`Guard`] |
//! | elect a leader, and see who leads | [`Session::campaign`], [`Store::observe`] | a [`Guard`], a [`Follow`] |
//! | lead, and stand again after each loss | [`Store::lead`] | your closure's result |
//! | be listed for as long as this process lives | [`Store::register`] | a [`Registration`] |
//! | hand out work | [`Store::queue`] | a [`Queue`] of [`Job`]s |
//!
//! Every claim is also a [`Cond`](crate::Cond), such as [`Guard::held`] and [`Job::held`]. So a write
//! can be made to happen only while the claim stands.
//!
//! [`Store::session`]: crate::Store::session
//! [`Store::lead`]: crate::Store::lead
//! [`Store::observe`]: crate::Store::observe
//! [`Store::register`]: crate::Store::register
//! [`Store::queue`]: crate::Store::queue
//! [`Follow`]: crate::live::Follow

pub(crate) mod election;
pub(crate) mod lead;
mod leased_key;
pub(crate) mod lock;
pub(crate) mod queue;
pub(crate) mod registration;
pub(crate) mod session;
mod sweeper;

pub use lock::guard::Guard;
pub use queue::{Job, JobInfo, JobState, Jobs, NewJob, Queue, QueueStats, Worker};
pub use registration::Registration;
pub use session::Session;

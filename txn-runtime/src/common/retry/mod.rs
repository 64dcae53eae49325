//! A call's time: its deadline, its resends and its attempts.

mod attempts;
mod resend;
pub(crate) mod traffic;

pub(crate) use attempts::pause_after_failure;
pub use attempts::{Attempts, after, jitter};
pub use resend::{Budget, Limits, Repeat};

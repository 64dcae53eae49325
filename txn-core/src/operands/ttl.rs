//! The operand of `ttl`.

use std::time::Duration;

/// What `ttl` takes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a time to live",
    label = "expected a `Duration`",
    note = "write `ttl Duration::from_secs(…)`; for a ttl that is optional, choose with `when … else`"
)]
pub trait AsTtl {
    /// The duration.
    fn duration(&self) -> Duration;
}

#[diagnostic::do_not_recommend]
impl AsTtl for Duration {
    fn duration(&self) -> Duration {
        *self
    }
}

#[diagnostic::do_not_recommend]
impl<T: AsTtl> AsTtl for &T {
    fn duration(&self) -> Duration {
        (**self).duration()
    }
}

/// Converts the operand of `ttl`.
pub fn ttl<T: AsTtl + ?Sized>(operand: &T) -> Duration {
    operand.duration()
}

//! Logging in again, when the client's token is of no more use.
//!
//! A token expires, is forgotten when a member restarts, or is outdated by any change of users or
//! roles. etcd then refuses it. etcd-client's own refresh covers only some of these.
//!
//! After a restore from a backup, etcd says nothing. The default kind of token names a place in the
//! Raft log, and etcd waits for its log to get there before it answers. So a request that gets no
//! answer also leads to a new login.

use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use txn_core::error::{Error, Hint};
use txn_core::retry::{Budget, Timeouts};
use txn_core::task::sync::locked;
use txn_core::turns::KeyTurns;

/// A request that is dropped sooner than this was given up by its caller, and says nothing of etcd.
pub(super) const SILENCE: Duration = Duration::from_millis(100);

/// How long a request waits for a login that may not be needed. Without a quorum, none succeeds.
const HEAD_START: Duration = Duration::from_millis(250);

/// The logins of one store. They are slow on purpose, so calls that fail together share one.
#[derive(Default)]
pub(crate) struct Logins {
    queue: KeyTurns<()>,
    token: Mutex<Token>,
}

/// What is known of the client's token.
#[derive(Default)]
struct Token {
    /// When we got it, unless the client came with it.
    since: Option<Instant>,
    /// Whether the last request that carried it got no answer.
    is_suspect: bool,
}

impl Token {
    fn is_newer_than(&self, moment: Instant) -> bool {
        self.since.is_some_and(|since| since > moment)
    }
}

/// A request under way. When it ends, or is dropped, it notes whether etcd stayed silent.
struct Sent<'a> {
    token: &'a Mutex<Token>,
    at: Instant,
    is_answered: bool,
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        let mut token = locked(self.token);
        if self.is_answered {
            token.is_suspect = false;
        } else if self.at.elapsed() >= SILENCE && !token.is_newer_than(self.at) {
            token.is_suspect = true;
        }
    }
}

impl Logins {
    /// Runs `request`. If the last one got no answer, it logs in first.
    pub(crate) async fn around<T, L>(
        &self,
        log_in: impl FnOnce() -> L,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error>
    where
        L: Future<Output = Result<bool, Error>>,
    {
        let mut request = pin!(async {
            let mut sent = Sent {
                token: &self.token,
                at: Instant::now(),
                is_answered: false,
            };
            let result = request.await;
            sent.is_answered = !result.as_ref().is_err_and(Error::is_transient);
            result
        });
        if !locked(&self.token).is_suspect {
            return request.await;
        }
        let budget = Timeouts::default().start();
        let mut login = Box::pin(self.replace_token(Instant::now(), &budget, log_in()));
        if timeout(HEAD_START, &mut login).await.is_ok() {
            return request.await;
        }
        // The login goes on, for the sake of later requests.
        tokio::select! {
            biased;
            result = &mut request => result,
            _ = login => request.await,
        }
    }

    /// Logs in, if that cures `error`, which a request that was `sent` at that moment met.
    ///
    /// `Ok` means that the request is worth sending again. `log_in` says whether it can log in at all.
    pub(crate) async fn recover(
        &self,
        error: Error,
        sent: Instant,
        budget: &Budget,
        log_in: impl Future<Output = Result<bool, Error>>,
    ) -> Result<Error, Error> {
        if error.hint() != Some(Hint::StaleLogin) {
            return Err(error);
        }
        match self.replace_token(sent, budget, log_in).await {
            Ok(true) => Ok(error),
            Ok(false) => Err(error),
            Err(failure) if failure.is_transient() => Ok(error),
            Err(failure) => Err(error.with_note(format_args!(
                "logging in again failed too: {}",
                failure.message()
            ))),
        }
    }

    /// Logs in, unless another call has since `moment`. Says whether the token is now newer than that.
    async fn replace_token(
        &self,
        moment: Instant,
        budget: &Budget,
        log_in: impl Future<Output = Result<bool, Error>>,
    ) -> Result<bool, Error> {
        let Ok(_permit) = self.queue.acquire(&[], budget).await else {
            return Ok(false);
        };
        if locked(&self.token).is_newer_than(moment) {
            return Ok(true);
        }
        let has_logged_in = budget.once(log_in).await?;
        if has_logged_in {
            *locked(&self.token) = Token {
                since: Some(Instant::now()),
                is_suspect: false,
            };
        }
        Ok(has_logged_in)
    }
}

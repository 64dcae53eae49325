//! A lock: a key with a TTL, whose value names the one acquisition that holds it.

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use super::Store;
use crate::failure;
use crate::op::millis;
use crate::send::Script;
use crate::shared::{Keeper, Literal, Renewal, bytes_of, invalid, jitter};
use crate::{AsKey, Cond, Error, ErrorKind, Outcome, cond, txn};

static ACQUIRE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("acquire.lua")));

/// What follows a lock's name in the key of its last token.
const TOKEN_SUFFIX: &str = ":txn-fence";

/// The longest pause between two tries for a lock that is held.
const MAX_POLL: Duration = Duration::from_millis(50);

/// A held lock, which renews itself. Dropping it releases in the background.
///
/// A process can be paused past the TTL at any moment, so having a guard proves nothing by itself.
/// Fence each write with [`held`](Guard::held), or pass [`token`](Guard::token) to the other system.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct Guard {
    claim: Claim,
    token: u64,
    keeper: Keeper,
}

/// One acquisition, whether or not it holds the lock yet.
#[derive(Clone)]
struct Claim {
    store: Store,
    name: Vec<u8>,
    owner: String,
    ttl: Duration,
}

impl Store {
    /// Waits for the lock `name`, which expires `ttl` after its holder dies. Waiters poll, in no
    /// order. The deadline does not apply while another holds the lock; drop the future to stop.
    pub async fn lock(&self, name: impl AsKey, ttl: Duration) -> Result<Guard, Error> {
        let claim = Claim::new(self, bytes_of(&name), ttl)?;
        let mut tries = 0;
        loop {
            if let Some(guard) = claim.acquire().await? {
                return Ok(guard);
            }
            tries += 1;
            sleep(jitter(tries, MAX_POLL)).await;
        }
    }

    /// Takes the lock `name` if nobody holds it.
    pub async fn try_lock(&self, name: impl AsKey, ttl: Duration) -> Result<Option<Guard>, Error> {
        let claim = Claim::new(self, bytes_of(&name), ttl)?;
        claim.acquire().await
    }
}

impl Claim {
    fn new(store: &Store, name: &[u8], ttl: Duration) -> Result<Claim, Error> {
        if name.is_empty() {
            return Err(invalid("the name of a lock is empty"));
        }
        if name.ends_with(TOKEN_SUFFIX.as_bytes()) {
            let name = Literal(name);
            return Err(invalid(format!(
                "{name} cannot name a lock: `{TOKEN_SUFFIX}` marks the key of a lock's token"
            )));
        }
        let mut random = [0; 16];
        getrandom::fill(&mut random)
            .map_err(|source| Error::new(ErrorKind::Other, Outcome::NotExecuted, source))?;
        Ok(Claim {
            store: store.clone(),
            name: name.to_vec(),
            owner: format!("{:032x}", u128::from_be_bytes(random)),
            ttl,
        })
    }

    async fn acquire(&self) -> Result<Option<Guard>, Error> {
        let millis = millis(&self.name, self.ttl)?;
        let tokens = [&self.name, TOKEN_SUFFIX.as_bytes()].concat();
        let keys = [self.name.as_slice(), &tokens];
        let take = |mut conn| async move {
            let sent = Instant::now();
            let arguments = |command: &mut redis::Cmd| {
                command.arg(&self.owner).arg(millis);
            };
            match ACQUIRE.run(&keys, arguments, &mut conn).await {
                Ok(Some(0)) => Err(invalid(format!(
                    "the lock keeps its token at {}, which holds something else",
                    Literal(keys[1])
                ))),
                Ok(token) => Ok(token.map(|token| (sent, token))),
                Err(error) => Err(failure::keyed_error(error, |_| Some(&self.name))),
            }
        };
        let Store { conn, limits, .. } = &self.store;
        let mut doubt = Doubt(Some((self, Handle::current())));
        let budget = limits.start().for_ttl(self.ttl);
        let taken = budget
            .persist(true, || conn.send(limits.timeout, take))
            .await?;
        doubt.0 = None;
        Ok(taken.map(|(sent, token)| {
            let claim = self.clone();
            let keeper = Keeper::start(
                self.ttl,
                sent,
                move || claim.clone().renew(),
                self.clone().release(),
            );
            Guard {
                claim: self.clone(),
                token,
                keeper,
            }
        }))
    }

    fn held(&self) -> Cond {
        cond! { self.name value == self.owner }
    }

    async fn renew(self) -> Renewal {
        let renew = txn! { if self.held() => put self.name = self.owner ttl self.ttl };
        match self
            .store
            .limits
            .start()
            .once(self.store.commit(renew))
            .await
        {
            Ok(renewed) if renewed.succeeded() => Renewal::Confirmed,
            Ok(_) => Renewal::Gone,
            Err(_) => Renewal::Failed,
        }
    }

    async fn release(self) -> Result<(), Error> {
        let release = txn! { if self.held() => delete self.name };
        self.store
            .send(self.store.limits.start(), true, release)
            .await
            .map(drop)
    }
}

/// Releases a claim whose request got no answer, because it failed or was dropped.
struct Doubt<'a>(Option<(&'a Claim, Handle)>);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        if let Some((claim, runtime)) = self.0.take() {
            runtime.spawn(claim.clone().release());
        }
    }
}

impl Guard {
    /// A condition that holds while this acquisition does: `txn! { if guard.held() => … }`.
    pub fn held(&self) -> Cond {
        self.claim.held()
    }

    /// A number that is greater for each later holder of this lock.
    pub fn token(&self) -> u64 {
        self.token
    }

    /// Waits until the lock can no longer be counted on: a renewal found it gone, or the TTL has
    /// passed since the last confirmed renewal was sent.
    pub async fn lost(&self) {
        self.keeper.ending().wait().await;
    }

    /// Releases this acquisition, and no other. One that was already lost is no error.
    ///
    /// # Errors
    /// If Redis cannot be reached by the deadline. The lock then expires.
    pub async fn unlock(self) -> Result<(), Error> {
        self.keeper.close().await
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Guard({}, token {})",
            Literal(&self.claim.name),
            self.token
        )
    }
}

//! The three requests of a lock: take, renew and release.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use txn_core::branch::Branch;
use txn_core::error::{Error, ErrorKind};
use txn_core::error::{invalid, not_executed};
use txn_core::keep_alive::Renewal;
use txn_core::key::AsKey;
use txn_core::key::given;
use txn_core::printing::Literal;
use txn_core::retry::Repeat;
use txn_core::ttl::ttl_millis;

use redis::aio::MultiplexedConnection;
use tokio::time::{Instant, sleep};

use crate::send::Script;
use crate::store::{Store, primary};
use crate::{cond, failure, txn};

static ACQUIRE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("acquire.lua")));
static RENEW: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("renew.lua")));

/// What follows a lock's name in the key of its last token.
const TOKEN_SUFFIX: &str = ":txn-fence";

/// A valid name and TTL, and the store that they are used on.
#[derive(Clone)]
pub(crate) struct Lock {
    pub store: Store,
    pub name: Vec<u8>,
    pub ttl: Duration,
    millis: u64,
}

impl Lock {
    pub(crate) fn new(store: &Store, name: &impl AsKey, ttl: Duration) -> Result<Lock, Error> {
        let name = &*given(name).into_name("the name of a lock")?;
        if name.ends_with(TOKEN_SUFFIX.as_bytes()) {
            let name = Literal(name);
            return Err(invalid(format!(
                "{name} cannot name a lock: `{TOKEN_SUFFIX}` marks the key of a lock's token"
            )));
        }
        Ok(Lock {
            store: store.clone(),
            name: name.to_vec(),
            ttl,
            millis: ttl_millis(name, ttl)?,
        })
    }

    /// Takes the lock for `owner`, if it is free or one of the `earlier` owners has it. Gives the new token.
    ///
    /// The caller stops waiting at `give_up`. A request that arrives later takes nothing.
    pub(crate) async fn take(
        &self,
        owner: &str,
        earlier: &[String],
        give_up: Instant,
        mut conn: MultiplexedConnection,
    ) -> Result<Option<u64>, Error> {
        let tokens = [&self.name, TOKEN_SUFFIX.as_bytes()].concat();
        // Our clock is a guess at the server's. If that is ahead, its first answer corrects us.
        let mut clock = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        for _ in 0..2 {
            let too_late = clock + give_up.saturating_duration_since(Instant::now());
            let arguments = |command: &mut redis::Cmd| {
                command.arg(owner).arg(self.millis);
                command.arg(too_late.as_micros()).arg(earlier);
            };
            let answer: Option<i64> = ACQUIRE
                .run(&[&self.name, &tokens], arguments, &mut conn)
                .await
                .map_err(|error| failure::keyed_error(error, |_| Some(&self.name)))?;
            match answer {
                Some(0) => {
                    return Err(invalid(format!(
                        "the lock keeps its token at {}, which holds something else",
                        Literal(&tokens)
                    )));
                }
                Some(time @ ..0) => clock = Duration::from_micros(time.unsigned_abs()),
                token => return Ok(token.map(i64::unsigned_abs)),
            }
        }
        let late = "the request for the lock reached Redis too late";
        Err(not_executed(ErrorKind::Timeout, late))
    }

    /// Restarts the TTL, if `owner` has the lock.
    pub(crate) async fn renew(self, owner: String) -> Result<Renewal, Error> {
        let Store {
            conn,
            spare,
            timeouts,
            ..
        } = &self.store;
        let renew =
            |conn| primary::checked(conn, |renewed| *renewed, |conn| self.extend(&owner, conn));
        // A silent connection is replaced only after the store's timeout, which a short lock does
        // not outlive. It may also be merely slow, so the spare races it and does not replace it.
        let patience = self.ttl / 8;
        let on_the_spare = async {
            sleep(patience).await;
            spare.send(patience, renew).await
        };
        let on_the_usual = conn.send(timeouts.timeout, renew);
        let first_answer = async {
            tokio::select! {
                result = on_the_usual => result,
                Ok(renewed) = on_the_spare => Ok(renewed),
            }
        };
        let is_renewed = timeouts.start().once(first_answer).await?;
        Ok(if is_renewed {
            Renewal::Confirmed
        } else {
            Renewal::Gone
        })
    }

    async fn extend(&self, owner: &str, mut conn: MultiplexedConnection) -> Result<bool, Error> {
        let arguments = |command: &mut redis::Cmd| {
            command.arg(owner).arg(self.millis);
        };
        RENEW
            .run(&[&self.name], arguments, &mut conn)
            .await
            .map_err(failure::error)
    }

    /// Frees the lock, if one of `owners` has it.
    pub(crate) async fn release(self, owners: Vec<String>) -> Result<(), Error> {
        let not_ours = cond! { for owner in &owners { !(self.name value == owner) } };
        let release = txn! { if !(not_ours) => delete self.name };
        let budget = self.store.timeouts.start();
        self.store
            .send(&budget, Repeat::Idempotent, release, Branch::succeeded)
            .await
            .map(drop)
    }
}

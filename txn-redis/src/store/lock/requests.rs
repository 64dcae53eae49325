//! The three requests of a lock: take, renew and release.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::{Instant, sleep};
use txn_core::error::{Error, ErrorKind, invalid, not_executed};
use txn_core::keep_alive::Renewal;
use txn_core::key::{AsKey, given};
use txn_core::printing::Literal;
use txn_core::retry::{Repeat, after};
use txn_core::ttl::ttl_millis;

use crate::command::effects::Writes;
use crate::connect::{Client, Conn, Lane, Request, Slot, key_beside};
use crate::send::Script;
use crate::store::commit;
use crate::{cond, failure, txn};

static ACQUIRE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("acquire.lua")));
static RENEW: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("renew.lua")));

/// What follows a lock's name in the key of its last token.
const TOKEN_SUFFIX: &str = ":txn-fence";

/// A valid name and TTL, and the store that they are used on.
#[derive(Clone)]
pub(crate) struct Lock {
    pub client: Client,
    pub name: Vec<u8>,
    pub slot: Option<Slot>,
    /// The key of its last token.
    tokens: Vec<u8>,
    pub ttl: Duration,
    millis: u64,
}

impl Lock {
    pub(crate) fn new(client: &Client, name: &impl AsKey, ttl: Duration) -> Result<Lock, Error> {
        let name = &*given(name).into_name("the name of a lock")?;
        if name.ends_with(TOKEN_SUFFIX.as_bytes()) {
            let name = Literal(name);
            return Err(invalid(format!(
                "{name} cannot name a lock: `{TOKEN_SUFFIX}` marks the key of a lock's token"
            )));
        }
        let tokens = if client.directory.is_cluster() {
            key_beside(name, TOKEN_SUFFIX.as_bytes())
        } else {
            [name, TOKEN_SUFFIX.as_bytes()].concat()
        };
        Ok(Lock {
            client: client.clone(),
            slot: client.directory.slot(|| [name])?,
            tokens,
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
        mut conn: Conn,
    ) -> Result<Option<u64>, Error> {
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
                .run(&[&self.name, &self.tokens], arguments, &mut conn)
                .await
                .map_err(|error| failure::keyed_error(error, |_| Some(&self.name)))?;
            match answer {
                Some(0) => {
                    return Err(invalid(format!(
                        "the lock keeps its token at {}, which holds something else",
                        Literal(&self.tokens)
                    )));
                }
                Some(time @ ..0) => clock = Duration::from_micros(time.unsigned_abs()),
                token => return Ok(token.map(i64::unsigned_abs)),
            }
        }
        let late = "the request for the lock reached Redis too late";
        Err(not_executed(ErrorKind::Timeout, late))
    }

    /// Restarts the TTL, if `owner` has the lock, and waits for the replicas.
    pub(crate) async fn renew(self, owner: String) -> Result<Renewal, Error> {
        // A short lock does not outlive the store's timeout, so the renewals' connection is replaced
        // sooner than that. It may also be merely slow, so a request on the main one races it.
        let patience = self.ttl / 8;
        let main = self.client.request(self.slot, Writes::Maybe);
        let own = Request {
            lane: Lane::Renewals,
            patience,
            ..main
        };
        let on_the_main = async {
            sleep(patience).await;
            self.renew_by(main, &owner).await
        };
        tokio::select! {
            result = self.renew_by(own, &owner) => result,
            Ok(renewal) = on_the_main => Ok(renewal),
        }
    }

    async fn renew_by(&self, request: Request, owner: &str) -> Result<Renewal, Error> {
        let budget = self.client.timeouts.start();
        let give_up = after(self.ttl.min(budget.timeout));
        let extend = |conn| self.extend(owner, conn);
        let (is_renewed, receipt) = self.client.send(&budget, request, extend, |is| *is).await?;
        receipt.confirmed(give_up).await?;
        Ok(if is_renewed {
            Renewal::Confirmed
        } else {
            Renewal::Gone
        })
    }

    async fn extend(&self, owner: &str, mut conn: Conn) -> Result<bool, Error> {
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
        let body = release.plan.validate()?;
        commit::confirmed(&self.client, Repeat::Idempotent, &body)
            .await
            .map(drop)
    }
}

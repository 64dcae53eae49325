//! Connections for `stm`. `WATCH` belongs to a connection, so each call needs one to itself.

use std::sync::{Arc, Mutex};

use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, Pipeline, RedisError};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout_at;

use super::connection;
use crate::shared::{Attempts, Budget, locked, refused, unwritten};
use crate::{Error, ErrorKind, failure};

/// How many calls run at once.
const SIZE: usize = 8;

pub struct Pool {
    client: redis::Client,
    permits: Arc<Semaphore>,
    /// None of these is watching a key.
    idle: Mutex<Vec<MultiplexedConnection>>,
}

/// One call's right to a connection. Dropping it closes the connection, whatever state that is in.
pub struct Line {
    pool: Arc<Pool>,
    budget: Budget,
    /// Absent before the first use, and after any failure.
    conn: Option<MultiplexedConnection>,
    _permit: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(client: redis::Client) -> Pool {
        Pool {
            client,
            permits: Arc::new(Semaphore::new(SIZE)),
            idle: Mutex::default(),
        }
    }

    /// Waits, first come, first served, for the right to a connection.
    pub async fn line(
        self: &Arc<Self>,
        budget: Budget,
        attempts: &Attempts,
    ) -> Result<Line, Error> {
        let Ok(Ok(permit)) =
            timeout_at(budget.deadline, Arc::clone(&self.permits).acquire_owned()).await
        else {
            return Err(attempts.contended());
        };
        Ok(Line {
            pool: Arc::clone(self),
            budget,
            conn: locked(&self.idle).pop(),
            _permit: permit,
        })
    }

    /// A connection that may use `MULTI`. Where that is refused, the writes behind it run unguarded.
    async fn open(&self) -> Result<MultiplexedConnection, Error> {
        let mut conn = connection::open(&self.client).await?;
        let probe = redis::pipe()
            .cmd("MULTI")
            .cmd("EXEC")
            .exec_async(&mut conn)
            .await;
        probe.map_err(failure::error).map_err(unwritten)?;
        Ok(conn)
    }
}

impl Line {
    /// Sends `commands`. Only those that are `first` in their attempt may go to a new connection,
    /// which would know nothing of earlier `WATCH`es; they must not write.
    pub async fn send<T: FromRedisValue>(
        &mut self,
        commands: &Pipeline,
        first: bool,
        error: impl Fn(RedisError) -> Error,
    ) -> Result<T, Error> {
        let mut kept = self.conn.take();
        let (pool, error) = (&self.pool, &error);
        let mut send = || {
            let kept = kept.take();
            async move {
                let mut conn = match kept {
                    Some(conn) => conn,
                    None if first => pool.open().await?,
                    None => {
                        return Err(refused(
                            ErrorKind::Unavailable,
                            "the attempt's connection was lost",
                        ));
                    }
                };
                Ok((commands.query_async(&mut conn).await.map_err(error)?, conn))
            }
        };
        let (reply, conn) = if first {
            self.budget.persist(true, send).await
        } else {
            self.budget.once(send()).await
        }?;
        self.conn = Some(conn);
        Ok(reply)
    }

    /// Keeps the connection for another call. It must not be watching a key.
    pub fn put_back(self) {
        locked(&self.pool.idle).extend(self.conn);
    }
}

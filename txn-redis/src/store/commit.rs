//! Transactions on a store's shared connection.

use redis::Value;
use txn_core::error::Error;
use txn_core::plan::Body;
use txn_core::retry::{Budget, Repeat};

use crate::command;
use crate::command::effects::{self, Writes};
use crate::connect::{Client, Receipt};
use crate::op::Op;
use crate::txn::Txn;

/// Runs a validated plan, and waits for the replicas. It is sent again as `repeat` allows, or
/// freely if it has no write.
pub(super) async fn confirmed(
    client: &Client,
    repeat: Repeat,
    body: &Body<Op>,
) -> Result<Vec<Value>, Error> {
    let (budget, writes) = (&client.timeouts.start(), effects::writes(body));
    let repeat = if writes == Writes::Never {
        Repeat::Idempotent
    } else {
        repeat
    };
    let attempt = || async {
        let (parts, receipt) = send(client, budget, writes, body).await?;
        receipt.confirmed(Client::wait_limit(budget)).await?;
        Ok(parts)
    };
    Client::retry(budget, repeat, attempt).await
}

/// Runs `txn`, and leaves the wait for the replicas to the caller.
pub(super) async fn unconfirmed<R>(
    client: &Client,
    budget: &Budget,
    repeat: Repeat,
    txn: Txn<R>,
) -> Result<(R, Receipt), Error> {
    let body = txn.plan.validate()?;
    let writes = effects::writes(&body);
    let attempt = || send(client, budget, writes, &body);
    let (mut parts, receipt) = Client::retry(budget, repeat, attempt).await?;
    Ok((txn.reader.read_all(&mut parts)?, receipt))
}

async fn send(
    client: &Client,
    budget: &Budget,
    writes: Writes,
    body: &Body<Op>,
) -> Result<(Vec<Value>, Receipt), Error> {
    let request = client.request(client.directory.slot(|| command::keys(body))?, writes);
    let wrote = |parts: &Vec<Value>| effects::wrote(body, parts);
    client
        .send(budget, request, |conn| command::run(body, conn), wrote)
        .await
}

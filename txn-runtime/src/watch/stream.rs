//! The task that serves one stream. Its states:
//!
//! 1. **Opening.** It reads the cluster's revision, which also renews a stale login, and opens a
//!    stream. No watch is created until the stream's member has reached that revision.
//! 2. **Serving.** It sends commands, hands out replies, checks the member again and again, and
//!    audits the watches that may have lost events.
//! 3. **Broken.** It ends the stream's watches, pauses, and goes back to opening.
//! 4. **Closed.** Nobody has watched anything for a whole timeout.

use std::sync::Arc;

use tokio::time::{sleep, timeout};
use txn_core::error::Error;
use txn_core::retry::Backoff;
use txn_core::task::background::catch_panic;
use txn_core::task::sync::Signal;
use txn_core::trace;

use super::table::{Purpose, Table, broken};
use super::{audit, health};
use crate::backend::driver::WatchStream;
use crate::meters;
use crate::send::transport::Transport;

/// Closes the table when the task ends, also if its runtime shuts down.
struct Closing(Arc<Signal<Table>>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.update(|table| {
            table.is_closed = true;
            table.disconnect(broken("its runtime has shut down"));
        });
    }
}

pub(super) async fn run(table: Arc<Signal<Table>>, transport: Arc<Transport>) {
    let closing = Closing(table);
    let table = &closing.0;
    let reconnect = async {
        let mut backoff = Backoff::RESEND;
        loop {
            let Err(error) = catch_panic(serve(table, &transport)).await;
            trace::stream_broke(&error);
            meters::watch_reopen();
            if table.lock().connection.is_healthy {
                backoff = Backoff::RESEND;
            }
            table.update(|table| table.disconnect(error));
            backoff.pause().await;
            table
                .wait_for(|table| table.idle_mark().is_none().then_some(()))
                .await;
        }
    };
    tokio::select! {
        biased;
        () = reconnect => {}
        () = until_unused(table) => {}
    }
}

/// Waits until nobody has watched for a whole timeout. A loop of short waits thus keeps its stream.
async fn until_unused(table: &Signal<Table>) {
    loop {
        let (mark, idle_time) = table
            .wait_for(|table| Some((table.idle_mark()?, table.timeout)))
            .await;
        if table.lock().purpose == Purpose::Shared {
            sleep(idle_time).await;
        }
        let mut table = table.lock();
        if table.idle_mark() == Some(mark) {
            table.is_closed = true;
            return;
        }
    }
}

/// Opens one stream, and serves it until it breaks.
async fn serve(
    table: &Signal<Table>,
    transport: &Transport,
) -> Result<std::convert::Infallible, Error> {
    let revision = health::cluster_revision(table, transport).await?;
    let limit = table.lock().timeout;
    let opened = timeout(limit, transport.driver.open_watches()).await;
    let stream = opened.map_err(|_| broken("its member did not answer"))??;
    Err(tokio::select! {
        biased;
        Err(error) = pump(table, stream) => error,
        Err(error) = health::check_for_ever(table, transport, revision) => error,
        Err(error) = audit::for_ever(table, transport) => error,
        never = audit::end_rounds(table) => match never {},
    })
}

/// Moves commands to the stream, and replies to the table.
async fn pump(
    table: &Signal<Table>,
    mut stream: Box<dyn WatchStream>,
) -> Result<std::convert::Infallible, Error> {
    let next_command = |table: &mut Table| match table.connection.verdict.take() {
        Some(error) => Some(Err(error)),
        None => table.next_command().map(Ok),
    };
    loop {
        tokio::select! {
            biased;
            command = table.wait_for(next_command) => stream.send(command?).await?,
            reply = stream.next() => {
                let reply = reply?;
                table.update(|table| table.receive(reply))?;
            }
        }
        // A stream that always has a reply ready must not keep the readers from running.
        tokio::task::coop::consume_budget().await;
    }
}

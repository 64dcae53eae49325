//! Logging in again, for etcd-client 0.18 and later.

use super::etcd::{Client, Error};

pub async fn log_in(client: &Client) -> Result<bool, Error> {
    client.refresh_token().await.map(|()| true)
}

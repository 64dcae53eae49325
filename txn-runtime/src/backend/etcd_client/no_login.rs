//! etcd-client 0.17 cannot log in again with the password that it was given.

use super::etcd::{Client, Error};

pub async fn log_in(_: &Client) -> Result<bool, Error> {
    Ok(false)
}

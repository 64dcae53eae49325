//! `Store::connect`.

use std::sync::Arc;

use etcd_client::ConnectOptions;
use txn_core::error::Error;

use super::Store;
use crate::send::members::driver::{Members, default_options};
use crate::send::members::endpoints::{self, Endpoints};

impl Store {
    /// Connects to a cluster. It succeeds while any member answers.
    ///
    /// Give it every member, in a list or in one string with commas. An endpoint is `host`,
    /// `host:port` or a URL. The store keeps a connection for each, and uses only the members that
    /// have answered lately. Keep the runtime that called this running, as it serves the connections.
    ///
    /// ```no_run
    /// # use txn_runtime::{Error, Store};
    /// # async fn example() -> Result<(), Error> {
    /// let store = Store::connect(["etcd-1:2379", "etcd-2:2379", "etcd-3:2379"]).await?;
    /// let same = Store::connect("http://etcd-1:2379,http://etcd-2:2379,http://etcd-3:2379").await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if no member answers within 10 seconds. The
    /// message has the cause for each endpoint. [`Invalid`](crate::ErrorKind::Invalid) if an endpoint
    /// is malformed, or is `https` with no TLS feature on, or if two clusters have equally many of them.
    pub async fn connect<Form>(endpoints: impl Endpoints<Form>) -> Result<Store, Error> {
        Store::connect_with(endpoints, |options| options).await
    }

    /// Like [`connect`](Store::connect), with a login, TLS or other options. Those that `configure` is
    /// given already have a connect timeout and a keep-alive.
    ///
    /// ```no_run
    /// # use txn_runtime::{Error, Store};
    /// # async fn example(password: String) -> Result<(), Error> {
    /// let store = Store::connect_with("etcd-1,etcd-2,etcd-3", |options| options.with_user("app", password)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// Those of `connect`, and [`Auth`](crate::ErrorKind::Auth) if etcd refuses the login.
    pub async fn connect_with<Form>(
        endpoints: impl Endpoints<Form>,
        configure: impl FnOnce(ConnectOptions) -> ConnectOptions,
    ) -> Result<Store, Error> {
        let endpoints = endpoints::parse(&endpoints.txn_texts())?;
        let options = configure(default_options(&endpoints));
        Ok(Store::on(Arc::new(
            Members::connect(endpoints, options).await?,
        )))
    }
}

//! `Options`: how to connect to servers that have no URL.

use std::fmt;

use redis::{ConnectionAddr, ConnectionInfo, RedisConnectionInfo};

use super::address::Address;

/// The login, the database and TLS, for the servers that sentinels or a cluster name.
///
/// Under sentinels, the URLs hold the sentinels' own login, and these options hold that of the
/// primary. On a cluster, they replace what the URLs say. If the URLs are `rediss://`, every server
/// is reached with TLS anyway.
///
/// ```no_run
/// use txn_redis::{Options, Store, redis};
///
/// # async fn start(with_certificates: redis::Client) -> Result<(), txn_redis::Error> {
/// let options = Options::new().with_user("shop", "secret").with_database(2);
/// let store = Store::sentinel_with(["redis://sentinel-1:26379"], "mymaster", options).await?;
///
/// let options = Options::new().with_password("secret").with_tls();
/// let store = Store::cluster_with(["redis://node-1:6379"], options).await?;
///
/// let options = Options::new().with_tls_of(&with_certificates);
/// let store = Store::cluster_with(["rediss://node-1:6379"], options).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    /// The user, and the password.
    login: Option<(String, String)>,
    database: Option<u32>,
    /// Only its TLS settings are used.
    tls: Option<ConnectionAddr>,
}

impl Options {
    /// Options that change nothing. [`Options`] has an example.
    pub fn new() -> Options {
        Options::default()
    }

    /// Logs in as this ACL user. [`Options`] has an example.
    pub fn with_user(self, name: impl Into<String>, password: impl Into<String>) -> Options {
        Options {
            login: Some((name.into(), password.into())),
            ..self
        }
    }

    /// Logs in as the default user, whose password is `requirepass`. [`Options`] has an example.
    pub fn with_password(self, password: impl Into<String>) -> Options {
        self.with_user("default", password)
    }

    /// Selects this database. Most clusters have only database 0. [`Options`] has an example.
    pub fn with_database(self, number: u32) -> Options {
        Options {
            database: Some(number),
            ..self
        }
    }

    /// Uses TLS, and trusts the system's certificates. It needs a TLS feature of the `redis` crate.
    /// [`Options`] has an example.
    pub fn with_tls(self) -> Options {
        let tls = ConnectionAddr::TcpTls {
            host: String::new(),
            port: 0,
            insecure: false,
            tls_params: None,
        };
        Options {
            tls: self.tls.clone().or(Some(tls)),
            ..self
        }
    }

    /// Uses TLS with the certificates of `client`, which `redis::Client::build_with_tls` makes. Its
    /// address and its login are not used. [`Options`] has an example.
    pub fn with_tls_of(self, client: &redis::Client) -> Options {
        let model = client.get_connection_info().addr();
        let tls = is_tls(model).then(|| model.clone());
        Options { tls, ..self }.with_tls()
    }

    /// How to reach a cluster's node, given its URL.
    pub(crate) fn for_node(&self, url: ConnectionInfo) -> ConnectionInfo {
        let mut settings = url.redis_settings().clone();
        if let Some((user, password)) = &self.login {
            settings = settings.set_username(user).set_password(password);
        }
        if let Some(number) = self.database {
            settings = settings.set_db(number.into());
        }
        self.secured(url.set_redis_settings(settings))
    }

    /// How to reach a sentinel. Its URL says whether it uses TLS.
    pub(crate) fn for_sentinel(&self, url: ConnectionInfo) -> ConnectionInfo {
        if is_tls(url.addr()) {
            self.secured(url)
        } else {
            url
        }
    }

    /// How to reach the primaries that `sentinel` names, but for the address. They never get its login.
    pub(crate) fn for_primaries(&self, sentinel: ConnectionInfo) -> ConnectionInfo {
        let protocol = sentinel.redis_settings().protocol();
        let no_login = RedisConnectionInfo::default().set_protocol(protocol);
        self.for_node(sentinel.set_redis_settings(no_login))
    }

    fn secured(&self, url: ConnectionInfo) -> ConnectionInfo {
        let addr = Address::of(&url).like(match &self.tls {
            // A plain `with_tls` keeps what a `rediss://` URL says, such as `#insecure`.
            Some(ConnectionAddr::TcpTls {
                tls_params: None, ..
            }) if is_tls(url.addr()) => return url,
            Some(model) => model,
            None => return url,
        });
        url.set_addr(addr)
    }
}

fn is_tls(addr: &ConnectionAddr) -> bool {
    matches!(addr, ConnectionAddr::TcpTls { .. })
}

/// It leaves the password out.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("user", &self.login.as_ref().map(|(user, _)| user))
            .field("database", &self.database)
            .field("tls", &self.tls.is_some())
            .finish_non_exhaustive()
    }
}

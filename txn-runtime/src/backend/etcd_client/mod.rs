//! The bridge to etcd-client. `client.rs` is compiled once for each enabled version.

#[cfg(feature = "etcd-client-0_21")]
pub mod lease;
mod plain;
mod status;

#[cfg(feature = "etcd-client-0_21")]
pub use v0_21::client::error;

macro_rules! version {
    ($feature:literal, $module:ident, $library:ident, $replies:literal, $login:literal) => {
        #[cfg(feature = $feature)]
        #[path = "."]
        mod $module {
            use ::$library as etcd;

            #[allow(
                clippy::duplicate_mod,
                reason = "each copy is for another version of etcd-client"
            )]
            #[path = "client.rs"]
            pub mod client;

            #[allow(clippy::duplicate_mod, reason = "likewise")]
            #[path = $replies]
            mod replies;

            #[allow(clippy::duplicate_mod, reason = "likewise")]
            #[path = $login]
            mod login;
        }
    };
}

version!(
    "etcd-client-0_17",
    v0_17,
    etcd_client_0_17,
    "copied.rs",
    "no_login.rs"
);
version!(
    "etcd-client-0_18",
    v0_18,
    etcd_client_0_18,
    "moved.rs",
    "login.rs"
);
version!(
    "etcd-client-0_19",
    v0_19,
    etcd_client_0_19,
    "moved.rs",
    "login.rs"
);
version!(
    "etcd-client-0_20",
    v0_20,
    etcd_client_0_20,
    "moved.rs",
    "login.rs"
);
version!(
    "etcd-client-0_21",
    v0_21,
    etcd_client,
    "moved.rs",
    "login.rs"
);

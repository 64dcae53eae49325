//! Where a server listens.

use redis::{ConnectionAddr, ConnectionInfo};

/// A host and a port, as one server reports them of another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub(crate) fn new(host: &str, port: u16) -> Address {
        Address {
            host: host.to_owned(),
            port,
        }
    }

    /// Reads `host:port`. Redis puts no brackets around an IPv6 address.
    pub(crate) fn parse(text: &str) -> Option<Address> {
        let (host, port) = text.rsplit_once(':')?;
        Some(Address::new(host, port.parse().ok()?))
    }

    /// Where `info` leads. A Unix socket is on this machine, and has no port.
    pub(crate) fn of(info: &ConnectionInfo) -> Address {
        match info.addr() {
            ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } => {
                Address::new(host, *port)
            }
            _ => Address::new("localhost", 0),
        }
    }

    /// Fills in a host that a cluster's node left out, which means that of the node itself.
    pub(crate) fn reported_by(self, node: &Address) -> Address {
        match self.host.as_str() {
            "" | "?" => Address::new(&node.host, self.port),
            _ => self,
        }
    }

    /// This address, to be reached with TLS if `model` is, and with the same certificates.
    pub(crate) fn like(&self, model: &ConnectionAddr) -> ConnectionAddr {
        match model {
            ConnectionAddr::TcpTls {
                insecure,
                tls_params,
                ..
            } => ConnectionAddr::TcpTls {
                host: self.host.clone(),
                port: self.port,
                insecure: *insecure,
                tls_params: tls_params.clone(),
            },
            _ => ConnectionAddr::Tcp(self.host.clone(), self.port),
        }
    }
}

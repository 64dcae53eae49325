//! The addresses of members, as people type them.

use tonic::transport::Uri;
use txn_core::error::{Error, invalid};

/// The port on which etcd serves clients by default.
const CLIENT_PORT: u16 = 2379;

/// What [`Store::connect`](crate::Store::connect) takes: one string, or any list or iterator of strings.
///
/// `Form` only tells those two apart, and is always inferred.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of endpoints",
    note = "pass a string such as \"etcd-1:2379,etcd-2:2379\", or a list of strings; for an `etcd_client::Client`, use `Store::new`"
)]
pub trait Endpoints<Form> {
    #[doc(hidden)]
    fn txn_texts(self) -> Vec<String>;
}

impl<S: AsRef<str>> Endpoints<String> for S {
    fn txn_texts(self) -> Vec<String> {
        vec![self.as_ref().to_owned()]
    }
}

impl<I: IntoIterator<Item: AsRef<str>>> Endpoints<Vec<String>> for I {
    fn txn_texts(self) -> Vec<String> {
        let texts = self.into_iter();
        texts.map(|text| text.as_ref().to_owned()).collect()
    }
}

/// Each member that `texts` name, once. One with no scheme stays so, and gets TLS if the options have it.
pub(crate) fn parse(texts: &[String]) -> Result<Vec<String>, Error> {
    let mut endpoints = Vec::new();
    for text in texts {
        let words = text.split(|next: char| next == ',' || next.is_whitespace());
        // An env file, as Docker reads it, leaves its quotes in the value.
        for word in words.map(|word| word.trim_matches(['"', '\''])) {
            if !word.is_empty() {
                endpoints.push(endpoint(word)?);
            }
        }
    }
    endpoints.sort();
    endpoints.dedup();
    if endpoints.is_empty() {
        return Err(invalid(
            "`connect` was given no endpoint; pass one such as \"localhost:2379\"",
        ));
    }
    Ok(endpoints)
}

fn endpoint(word: &str) -> Result<String, Error> {
    // This message leaves the endpoint out, since it may hold a password.
    if word.contains('@') {
        return Err(invalid(
            "an endpoint cannot hold a login; use `Store::connect_with(endpoints, |options| options.with_user(name, password))`",
        ));
    }
    let refuse = |why: &str| invalid(format!("the endpoint {word:?} {why}"));
    let uri: Option<Uri> = word.trim_end_matches('/').parse().ok();
    let Some((uri, host)) = uri
        .as_ref()
        .and_then(|uri| Some((uri, uri.host()?)))
        .filter(|(_, host)| !host.is_empty())
    else {
        return Err(refuse(
            "is not of the form `host:port` or `https://host:port`",
        ));
    };
    if !matches!(uri.path(), "" | "/") || uri.query().is_some() {
        return Err(refuse("has a path; for a prefix of keys, use `namespace`"));
    }
    let has_port = uri
        .authority()
        .is_some_and(|authority| authority.as_str() != host);
    let port = match uri.port_u16() {
        None if has_port => return Err(refuse("has a port that is not a number up to 65535")),
        port => port,
    };
    let host = host.to_ascii_lowercase();
    match (uri.scheme_str(), port) {
        (None, port) => Ok(format!("{host}:{}", port.unwrap_or(CLIENT_PORT))),
        (Some(scheme @ ("http" | "https")), Some(port)) => Ok(format!("{scheme}://{host}:{port}")),
        (Some(scheme @ ("http" | "https")), None) => Ok(format!("{scheme}://{host}")),
        (Some(_), _) => Err(refuse("has a scheme other than `http` and `https`")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed<Form>(endpoints: impl Endpoints<Form>) -> Result<String, Error> {
        parse(&endpoints.txn_texts()).map(|endpoints| endpoints.join(" "))
    }

    #[test]
    fn endpoints_are_taken_as_people_type_them() -> Result<(), Error> {
        for typed in [
            "a:2379,b:2379",
            " a:2379, b:2379,\n",
            "\"a:2379,b:2379\"",
            "b a A:2379/",
        ] {
            assert_eq!(parsed(typed)?, "a:2379 b:2379", "{typed:?}");
            assert_eq!(parsed([typed])?, "a:2379 b:2379");
            assert_eq!(parsed(typed.split(','))?, "a:2379 b:2379");
        }
        let urls = vec!["HTTP://a:1/".to_owned(), "https://b,[::1]:2".to_owned()];
        assert_eq!(parsed(&urls)?, "[::1]:2 http://a:1 https://b");
        Ok(())
    }

    #[test]
    fn a_mistake_in_an_endpoint_is_named() {
        for (typed, words) in [
            (" ,", "no endpoint"),
            ("a:port", "a port that is not a number"),
            ("http://a:99999", "a port that is not a number"),
            ("etcd://a:1", "a scheme other than"),
            ("http://a:1/v3", "has a path"),
            ("::1", "is not of the form"),
            (":2379", "is not of the form"),
            ("https://ann:secret@a:1", "with_user"),
        ] {
            let message = parsed(typed).unwrap_err().to_string();
            assert!(
                message.contains(words) && !message.contains("secret"),
                "{typed}: {message}"
            );
        }
    }
}

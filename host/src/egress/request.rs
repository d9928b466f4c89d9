//! Decides whether a request may go out, and in what form. No I/O.

use http::header::{self, HeaderMap, HeaderValue};
use http::request;
use url::Url;

use super::{Error, credentials};
use crate::policy::net::{self, Reach};
use crate::policy::{Denial, Grants};

/// A request that a grant covers, with its credentials added. It must never be printed.
pub struct Allowed {
    pub request: reqwest::Request,
    /// The addresses that its host's name resolves to have yet to be checked.
    pub public_only: bool,
}

pub fn origin_of(url: &Url) -> String {
    url.origin().ascii_serialization()
}

/// Refuses a URL that no grant covers. True if its name may resolve only to public addresses.
pub fn check_grants(url: &Url, grants: &Grants) -> Result<bool, Error> {
    if !url.username().is_empty() || url.password().is_some() || !net::names_one_host(url) {
        return Err(Error::InvalidUrl);
    }
    match (net::reach(&grants.net, url), net::literal_address(url)) {
        (Reach::Denied, _) => Err(Error::Denied(Denial::Net(origin_of(url)))),
        (Reach::PublicOnly, Some(ip)) if !net::is_public(ip) => {
            Err(Error::private(&origin_of(url)))
        }
        (reach, address) => Ok(reach == Reach::PublicOnly && address.is_none()),
    }
}

pub fn prepare(head: request::Parts, grants: &Grants) -> Result<Allowed, Error> {
    // From here on only this parse counts, so no two parsers can disagree about the host.
    let url = Url::parse(&head.uri.to_string()).map_err(|_| Error::InvalidUrl)?;
    let public_only = check_grants(&url, grants)?;
    let forbidden = |action| Error::Denied(Denial::Forbidden(action));
    // One opens a raw tunnel; the others ask for the request, credentials included, back.
    let is_method = |name: &&str| head.method.as_str().eq_ignore_ascii_case(name);
    if let Some(method) = ["CONNECT", "TRACE", "TRACK"].into_iter().find(is_method) {
        return Err(forbidden(format!("send a {method} request")));
    }

    let mut request = reqwest::Request::new(head.method, url);
    let headers = request.headers_mut();
    *headers = head.headers;
    // The client asks only for codings that it can decode, since the rest cannot be masked.
    headers.remove(header::ACCEPT_ENCODING);
    // The client writes it, from the URL that was checked.
    headers.remove(header::HOST);
    let protocol = headers.get(header::UPGRADE).map(HeaderValue::as_bytes);
    let is_websocket = protocol.is_some_and(|it| it.eq_ignore_ascii_case(b"websocket"));
    remove_hop_by_hop(headers);
    if is_websocket {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
        // Compressed messages cannot be masked.
        headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    }
    if headers.contains_key(header::RANGE) {
        // Part of a compressed body cannot be decoded.
        let identity = HeaderValue::from_static("identity");
        headers.insert(header::ACCEPT_ENCODING, identity);
    }
    credentials::add(&grants.credentials, &mut request)
        .ok_or_else(|| forbidden("send a credential that is not valid in an HTTP header".into()))?;
    Ok(Allowed {
        request,
        public_only,
    })
}

/// Removes the headers that describe one connection, and so must not pass to the next.
pub fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let names = "connection http2-settings keep-alive proxy-authorization proxy-connection te \
                 trailer transfer-encoding upgrade";
    for name in names.split(' ') {
        headers.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::{Credential, Placement, Secret};

    fn prepared(grant: &str, url: &str, placement: Placement) -> Result<Allowed, Error> {
        let grants = Grants {
            net: vec![grant.parse().unwrap()],
            credentials: vec![Credential {
                origin: Url::parse("https://api.test").unwrap().origin(),
                placement,
                value: Secret("a b&c".into()),
            }],
            ..Grants::default()
        };
        let request = http::Request::get(url).header("authorization", "mine");
        prepare(request.body(()).unwrap().into_parts().0, &grants)
    }

    #[test]
    fn a_wildcard_refuses_a_private_address_before_any_connection() {
        for (url, origin) in [
            ("http://0x7f.1:8/", "http://127.0.0.1:8"),
            ("http://[::ffff:10.0.0.1]/", "http://[::ffff:a00:1]"),
        ] {
            let refusal = Error::private(origin);
            assert_eq!(prepared("*", url, Placement::Bearer).err(), Some(refusal));
        }
    }

    #[test]
    fn a_name_under_a_wildcard_is_left_to_be_checked() {
        let public_only = |grant| {
            let allowed = prepared(grant, "https://api.test/", Placement::Bearer);
            allowed.unwrap().public_only
        };
        assert!(public_only("*.test"));
        assert!(!public_only("api.test"));
    }

    #[test]
    fn a_credential_goes_to_its_exact_origin_only() {
        for (url, sent) in [
            ("https://API.test:443/", "Bearer a b&c"),
            ("http://api.test/", "mine"),
            ("https://api.test:444/", "mine"),
            ("https://x.api.test/", "mine"),
            ("https://api.test.x.test/", "mine"),
        ] {
            let allowed = prepared("*", url, Placement::Bearer).unwrap();
            assert_eq!(allowed.request.headers()["authorization"], sent, "{url}");
        }
        let disguised = prepared("*", "https://api.test@x.test/", Placement::Bearer);
        assert_eq!(disguised.err(), Some(Error::InvalidUrl));
    }

    #[test]
    fn a_query_credential_replaces_the_guests_and_leaves_the_rest_as_written() {
        let url = "https://api.test/?key=1&q=a%20b,c&k%65y=2&flag";
        let allowed = prepared("*", url, Placement::Query("key".into())).unwrap();
        let query = allowed.request.url().query();
        assert_eq!(query, Some("q=a%20b,c&flag&key=a+b%26c"));
    }
}

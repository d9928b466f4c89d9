//! Which hosts a plugin may reach.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};
use url::{Host, Url};

/// One entry of `net`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NetGrant {
    /// None, which only `"*"` gives, is http and https.
    scheme: Option<Scheme>,
    hosts: Hosts,
    /// None is any port.
    port: Option<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Scheme {
    Http,
    Https,
    Tcp,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Hosts {
    Any,
    /// Every name below this domain, but not the domain itself.
    Below(String),
    Exactly(Host),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Denied,
    /// A wildcard covers the host, so its address must be public.
    PublicOnly,
    /// A grant names the host, so any address will do.
    Named,
}

/// Where a TCP connection goes. A `tcp://` URL would not do: `Url` leaves its host unparsed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Endpoint {
    host: Host,
    port: u16,
}

impl Endpoint {
    /// None unless a grant could name it and nothing more. An IPv6 address has brackets.
    pub fn new(host: &str, port: u16) -> Option<Self> {
        match Hosts::parse(host) {
            Ok(Hosts::Exactly(host)) if port != 0 => Some(Self { host, port }),
            _ => None,
        }
    }

    pub fn literal_address(&self) -> Option<IpAddr> {
        address_of(&self.host)
    }

    /// The most that any `tcp://` grant allows.
    pub fn reach(&self, grants: &[NetGrant]) -> Reach {
        reach_by(Scheme::Tcp, grants, &self.host, self.port)
    }

    /// The most that the other grants allow for its host and port.
    pub fn http_reach(&self, grants: &[NetGrant]) -> Reach {
        let by = |scheme| reach_by(scheme, grants, &self.host, self.port);
        by(Scheme::Http).max(by(Scheme::Https))
    }

    pub fn serves(&self, origin: &url::Origin) -> bool {
        matches!(origin, url::Origin::Tuple(_, host, port) if *host == self.host && *port == self.port)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tcp://{}:{}", self.host, self.port)
    }
}

/// The most that any of the grants allows for this URL.
pub fn reach(grants: &[NetGrant], url: &Url) -> Reach {
    let (Some(scheme), Some(host), Some(port)) =
        (Scheme::of(url), url.host(), url.port_or_known_default())
    else {
        return Reach::Denied;
    };
    reach_by(scheme, grants, &without_final_dot(host.to_owned()), port)
}

fn reach_by(scheme: Scheme, grants: &[NetGrant], host: &Host, port: u16) -> Reach {
    let is_http = scheme != Scheme::Tcp;
    grants
        .iter()
        .filter(|grant| grant.scheme.map_or(is_http, |granted| granted == scheme))
        .filter(|grant| grant.port.is_none_or(|granted| granted == port))
        .map(|grant| grant.hosts.reach(host))
        .max()
        .unwrap_or(Reach::Denied)
}

/// Whether any of the grants covers this URL's host, by some scheme and on some port.
pub fn covers_host(grants: &[NetGrant], url: &Url) -> bool {
    let host = url.host().map(|host| without_final_dot(host.to_owned()));
    host.is_some_and(|host| {
        grants
            .iter()
            .any(|it| it.hosts.reach(&host) != Reach::Denied)
    })
}

/// Whether a grant can name this URL's origin and nothing more. A URL's host may hold a `*`, which
/// a denial's hint would turn into a wildcard.
pub fn names_one_host(url: &Url) -> bool {
    let is_name = |name: &str| {
        let name = name.strip_suffix('.').unwrap_or(name);
        name.split('.').all(is_label)
    };
    Scheme::of(url).is_some() && url.port() != Some(0) && url.domain().is_none_or(is_name)
}

impl Hosts {
    fn parse(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self::Any);
        }
        let below = text.strip_prefix("*.");
        let host = Host::parse(below.unwrap_or(text))
            .map_err(|error| format!("its host is not valid ({error})"))?;
        match (without_final_dot(host), below) {
            (Host::Domain(name), _) if name.contains('*') => {
                Err("`*` must be the whole host or its first label, as in *.example.com".into())
            }
            (Host::Domain(name), _) if !name.split('.').all(is_label) => {
                Err("its host is not a valid name; give one host for each grant".into())
            }
            (Host::Domain(name), Some(_)) => Ok(Self::Below(name)),
            (_, Some(_)) => Err("an IP address cannot have a wildcard".into()),
            (host, None) => Ok(Self::Exactly(host)),
        }
    }

    fn reach(&self, host: &Host) -> Reach {
        match (self, host) {
            (Self::Any, _) => Reach::PublicOnly,
            (Self::Below(domain), Host::Domain(name)) if is_below(name, domain) => {
                Reach::PublicOnly
            }
            (Self::Exactly(named), _) if named == host => Reach::Named,
            _ => Reach::Denied,
        }
    }
}

fn is_label(label: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    !label.is_empty() && label.bytes().all(allowed)
}

fn is_below(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain)
        .is_some_and(|labels| labels.len() > 1 && labels.ends_with('.'))
}

fn without_final_dot(mut host: Host) -> Host {
    if let Host::Domain(name) = &mut host
        && name.ends_with('.')
    {
        name.pop();
    }
    host
}

impl Scheme {
    fn named(name: &str) -> Option<Self> {
        [Self::Http, Self::Https, Self::Tcp]
            .into_iter()
            .find(|scheme| scheme.name().eq_ignore_ascii_case(name))
    }

    /// A `tcp://` grant covers no URL.
    fn of(url: &Url) -> Option<Self> {
        Self::named(url.scheme()).filter(|&scheme| scheme != Self::Tcp)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Tcp => "tcp",
        }
    }

    fn default_port(self) -> Option<u16> {
        match self {
            Self::Http => Some(80),
            Self::Https => Some(443),
            Self::Tcp => None,
        }
    }
}

impl NetGrant {
    /// None is any port.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn is_tcp(&self) -> bool {
        self.scheme == Some(Scheme::Tcp)
    }

    fn parse(text: &str) -> Result<Self, String> {
        if text == "*" {
            return Ok(Self {
                scheme: None,
                hosts: Hosts::Any,
                port: None,
            });
        }
        let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
        let scheme = Scheme::named(scheme).ok_or("its scheme must be http or https, or tcp")?;
        let authority = rest.strip_suffix('/').unwrap_or(rest);
        if authority.contains(['/', '?', '#']) {
            return Err("a grant covers a whole host, so leave out the path".into());
        }
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, _)) if host.contains(':') && !host.starts_with('[') => {
                return Err("an IPv6 address goes in brackets, as in [::1]".into());
            }
            Some((host, "*")) => (host, None),
            Some((host, port)) if !authority.ends_with(']') => {
                let port = port.parse().ok().filter(|&port| port != 0);
                (host, Some(port.ok_or("its port must be 1 to 65535, or *")?))
            }
            _ => {
                let missing = "it needs a port, as in tcp://db.example.com:5432";
                (authority, Some(scheme.default_port().ok_or(missing)?))
            }
        };
        Ok(Self {
            scheme: Some(scheme),
            hosts: Hosts::parse(host)?,
            port,
        })
    }
}

impl std::str::FromStr for NetGrant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('@') {
            // The text is left out: it may hold a password.
            return Err("a network grant cannot hold a user or password; use `credentials`".into());
        }
        Self::parse(text.trim()).map_err(|why| format!("{text:?} is not a network grant: {why}"))
    }
}

impl fmt::Display for NetGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(scheme) = self.scheme else {
            return f.write_str("*");
        };
        write!(f, "{}://", scheme.name())?;
        match &self.hosts {
            Hosts::Any => f.write_str("*")?,
            Hosts::Below(domain) => write!(f, "*.{domain}")?,
            Hosts::Exactly(host) => write!(f, "{host}")?,
        }
        match self.port {
            None => f.write_str(":*"),
            port if port == scheme.default_port() => Ok(()),
            Some(port) => write!(f, ":{port}"),
        }
    }
}

const fn v4(a: u8, b: u8, c: u8, d: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

const NOT_PUBLIC_V4: [Ipv4Net; 15] = [
    v4(0, 0, 0, 0, 8),        // this network
    v4(10, 0, 0, 0, 8),       // private
    v4(100, 64, 0, 0, 10),    // carrier-grade NAT and VPNs
    v4(127, 0, 0, 0, 8),      // loopback
    v4(168, 63, 129, 16, 32), // Azure's host agent
    v4(169, 254, 0, 0, 16),   // link-local, and cloud metadata
    v4(172, 16, 0, 0, 12),    // private
    v4(192, 0, 0, 0, 24),     // protocol assignments
    v4(192, 0, 2, 0, 24),     // documentation
    v4(192, 88, 99, 0, 24),   // 6to4 relays
    v4(192, 168, 0, 0, 16),   // private
    v4(198, 18, 0, 0, 15),    // benchmarking
    v4(198, 51, 100, 0, 24),  // documentation
    v4(203, 0, 113, 0, 24),   // documentation
    v4(224, 0, 0, 0, 3),      // multicast, reserved and broadcast
];

const GLOBAL_UNICAST: Ipv6Net = v6(0x2000, 0, 3);
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

const NOT_PUBLIC_V6: [Ipv6Net; 4] = [
    v6(0x2001, 0, 23),     // protocol assignments, with Teredo
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x2002, 0, 16),     // 6to4
    v6(0x3fff, 0, 20),     // documentation
];

/// Whether a wildcard may reach this address.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !NOT_PUBLIC_V4.iter().any(|net| net.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        IpAddr::V6(address) => {
            GLOBAL_UNICAST.contains(&address)
                && !NOT_PUBLIC_V6.iter().any(|net| net.contains(&address))
        }
    }
}

/// The address that a URL spells out, if its host is not a name.
pub fn literal_address(url: &Url) -> Option<IpAddr> {
    address_of(&url.host()?)
}

fn address_of<S>(host: &Host<S>) -> Option<IpAddr> {
    match *host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
    }
}

/// Whether a URL's host means the machine that reads it.
pub fn is_loopback(url: &Url) -> bool {
    url.domain() == Some("localhost") || literal_address(url).is_some_and(|it| it.is_loopback())
}

#[cfg(test)]
mod tests;

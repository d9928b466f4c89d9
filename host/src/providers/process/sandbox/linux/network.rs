//! The sandbox's network has only a loopback, on which the host answers for every address.
//!
//! The helper makes the sockets, and the host sets them up. It has the capabilities for that as
//! the owner of the user namespace, while AppArmor may deny them to all that runs inside.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, sockopt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;

use super::super::proxied;
use super::dns::Names;
use crate::egress::{Proxy, Via};
use crate::policy::net::{Endpoint, NetGrant, Reach};

pub const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);

const USUAL_PROXY_PORT: u16 = 3128;
const BACKLOG: i32 = 1024;
const LOOPBACK_INTERFACE: [u8; 4] = 1u32.to_ne_bytes();

/// The proxy's own port, then those of the grants.
pub fn ports(proxy: &Proxy) -> Vec<u16> {
    let mut ports = proxy.ports();
    let free = (USUAL_PROXY_PORT..u16::MAX).find(|port| !ports.contains(port));
    ports.insert(0, free.unwrap_or(USUAL_PROXY_PORT));
    ports
}

/// `next` gives a netlink socket, a UDP socket, and a TCP socket for each port.
pub fn serve(
    proxy: &Arc<Proxy>,
    grants: &[NetGrant],
    ports: &[u16],
    next: impl Fn() -> io::Result<OwnedFd>,
    tasks: &mut JoinSet<()>,
) -> io::Result<()> {
    claim_all_addresses(&next()?)?;
    let names = Arc::new(Mutex::new(Names::default()));
    let socket = next()?;
    rustix::net::bind(&socket, &SocketAddr::from((NAME_SERVER, 53)))?;
    rustix::io::ioctl_fionbio(&socket, true)?;
    let socket = UdpSocket::from_std(socket.into())?;
    tasks.spawn(answer_queries(socket, names.clone(), proxy.clone()));

    let grants: Arc<[NetGrant]> = grants.into();
    for &port in ports {
        let (names, grants, is_proxy) = (names.clone(), grants.clone(), port == ports[0]);
        let via = move |stream: &TcpStream| match stream.local_addr() {
            Ok(address) if !is_proxy => Via::Direct {
                host: host_of(address, &names.lock(), &grants),
                port,
            },
            _ => Via::Proxy,
        };
        tasks.spawn(proxied::serve(listen(next()?, port)?, proxy.clone(), via));
    }
    Ok(())
}

fn listen(socket: OwnedFd, port: u16) -> io::Result<TcpListener> {
    let any: IpAddr = if sockopt::socket_domain(&socket)? == AddressFamily::INET6 {
        sockopt::set_ipv6_v6only(&socket, false)?;
        Ipv6Addr::UNSPECIFIED.into()
    } else {
        Ipv4Addr::UNSPECIFIED.into()
    };
    rustix::net::bind(&socket, &SocketAddr::new(any, port))?;
    rustix::net::listen(&socket, BACKLOG)?;
    rustix::io::ioctl_fionbio(&socket, true)?;
    TcpListener::from_std(socket.into())
}

/// The host that a client meant by connecting to `address`.
fn host_of(address: SocketAddr, names: &Names, grants: &[NetGrant]) -> String {
    let ip = address.ip().to_canonical();
    let literal = match ip {
        IpAddr::V4(ip) => names.name_of(ip).map_or_else(|| ip.to_string(), Into::into),
        IpAddr::V6(ip) => format!("[{ip}]"),
    };
    let is_granted = |it: Endpoint| it.reach(grants).max(it.http_reach(grants)) == Reach::Named;
    // A client finds `localhost` without asking, so only the grants tell which it wrote.
    let is_localhost = ip == Ipv4Addr::LOCALHOST || ip == Ipv6Addr::LOCALHOST;
    match is_localhost && Endpoint::new("localhost", address.port()).is_some_and(is_granted) {
        true => "localhost".into(),
        false => literal,
    }
}

async fn answer_queries(socket: UdpSocket, names: Arc<Mutex<Names>>, proxy: Arc<Proxy>) {
    let mut query = [0; 512];
    while let Ok((length, client)) = socket.recv_from(&mut query).await {
        let reply = (names.lock()).answer(&query[..length], |name| proxy.allows_name(name));
        if let Some(reply) = reply {
            socket.send_to(&reply, client).await.ok();
        }
    }
}

/// As `ip address add 127.0.0.53/8 dev lo` and `ip route add local default dev lo` do.
fn claim_all_addresses(netlink: &OwnedFd) -> io::Result<()> {
    let attribute =
        |kind: u16, value: [u8; 4]| [&8u16.to_ne_bytes()[..], &kind.to_ne_bytes(), &value].concat();
    // With 127.0.0.1 alone, the C library takes it that there is no IPv4 to look up.
    let address = [libc::AF_INET as u8, 8, 0, libc::RT_SCOPE_HOST];
    let local = attribute(libc::IFA_LOCAL, NAME_SERVER.octets());
    let body = [&address[..], &LOOPBACK_INTERFACE, &local].concat();
    request(netlink, libc::RTM_NEWADDR, &body)?;

    let route = |family: i32| {
        let (table, scope) = (libc::RT_TABLE_LOCAL, libc::RT_SCOPE_HOST);
        let kind = [table, libc::RTPROT_BOOT, scope, libc::RTN_LOCAL];
        let interface = attribute(libc::RTA_OIF, LOOPBACK_INTERFACE);
        let body = [&[family as u8, 0, 0, 0][..], &kind, &[0; 4], &interface].concat();
        request(netlink, libc::RTM_NEWROUTE, &body)
    };
    // The system may have no IPv6.
    route(libc::AF_INET6).ok();
    route(libc::AF_INET)
}

fn request(netlink: &OwnedFd, kind: u16, body: &[u8]) -> io::Result<()> {
    const HEADER: usize = 16;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | libc::NLM_F_CREATE) as u16;
    let length = ((HEADER + body.len()) as u32).to_ne_bytes();
    let (kind, flags) = (kind.to_ne_bytes(), flags.to_ne_bytes());
    let message = [&length[..], &kind, &flags, &[0; 8], body].concat();
    // Given an address, the kernel checks the sender's capabilities and not the socket's maker's.
    let kernel = SocketAddrNetlink::new(0, 0);
    rustix::net::sendto(netlink, &message, SendFlags::empty(), &kernel)?;
    let mut reply = [0u8; HEADER + 4];
    rustix::net::recv(netlink, &mut reply[..], RecvFlags::DONTWAIT)?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}

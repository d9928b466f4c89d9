//! `wasi:sockets/ip-name-lookup`, which looks nothing up.
//!
//! A name gets a stand-in address, by which a connection to it is recognised. Only then is the port
//! known, which both the grant and a denial's hint need. `egress` resolves the name after that.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::sockets::ip_name_lookup::{
    Host, HostResolveAddressStream, ResolveAddressStream,
};
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddress, Network};
use wasmtime_wasi::p2::{DynPollable, Pollable, SocketResult, subscribe};

use super::retyped;
use crate::policy::net::Endpoint;
use crate::providers::wasm::instance::state::State;

/// 240.0.0.0/8 is reserved, so a stand-in hides no real host.
const STAND_INS: u32 = Ipv4Addr::new(240, 0, 0, 0).to_bits();
const STAND_IN_COUNT: u32 = 1 << 24;
/// No limit counts their memory. Beyond this many, the oldest is forgotten.
const MOST_NAMES: usize = 1024;
const LONGEST_NAME: usize = 254;

#[derive(Default)]
pub struct Names {
    known: VecDeque<(IpAddr, String)>,
    last: u32,
}

impl Names {
    fn address_of(&mut self, name: String) -> Option<IpAddr> {
        if name.len() > LONGEST_NAME {
            return None;
        }
        let literal = Endpoint::new(&name, 1).map(|it| it.literal_address());
        if let Some(address) = name.parse().ok().or(literal.flatten()) {
            return Some(address);
        }
        literal?;
        if let Some((address, _)) = self.known.iter().find(|(_, known)| *known == name) {
            return Some(*address);
        }
        if self.known.len() == MOST_NAMES {
            self.known.pop_front();
        }
        self.last = (self.last + 1) % STAND_IN_COUNT;
        let address = Ipv4Addr::from_bits(STAND_INS + self.last).into();
        self.known.push_back((address, name));
        Some(address)
    }

    /// What a guest means by connecting to `address`.
    pub fn endpoint(&self, address: SocketAddr) -> Option<Endpoint> {
        let ip = address.ip().to_canonical();
        let host = match self.known.iter().find(|(known, _)| *known == ip) {
            Some((_, name)) => name.clone(),
            None if ip.is_ipv6() => format!("[{ip}]"),
            None => ip.to_string(),
        };
        Endpoint::new(&host, address.port())
    }
}

/// The one address of a name, until it is read.
struct Answer(Option<IpAddr>);

#[async_trait::async_trait]
impl Pollable for Answer {
    async fn ready(&mut self) {}
}

type Handle = Resource<ResolveAddressStream>;

impl Host for State {
    fn resolve_addresses(&mut self, _: Resource<Network>, name: String) -> SocketResult<Handle> {
        let address = self.net.sockets.names.address_of(name);
        let answer = Answer(Some(address.ok_or(ErrorCode::InvalidArgument)?));
        Ok(retyped(&self.table.push(answer)?))
    }
}

impl HostResolveAddressStream for State {
    fn resolve_next_address(&mut self, this: Handle) -> SocketResult<Option<IpAddress>> {
        let answer = self.table.get_mut::<Answer>(&retyped(&this))?;
        Ok(answer.0.take().map(Into::into))
    }

    fn subscribe(&mut self, this: Handle) -> wasmtime::Result<Resource<DynPollable>> {
        subscribe::<Answer>(&mut self.table, retyped(&this))
    }

    async fn drop(&mut self, this: Handle) -> wasmtime::Result<()> {
        self.table.delete::<Answer>(retyped(&this))?;
        Ok(())
    }
}

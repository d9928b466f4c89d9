//! Outgoing TCP for `wasi:sockets`, through `egress`. UDP stays with wasmtime, which refuses it.

mod connection;
mod names;
mod tcp;

use std::sync::Arc;

use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::SocketError;
use wasmtime_wasi::p2::bindings::sockets::network::{self, ErrorCode, Network};
use wasmtime_wasi::p2::bindings::sockets::{self as wasi, ip_name_lookup, tcp_create_socket};

use self::names::Names;
use crate::providers::wasm::instance::state::State;

/// Runs after the rest of WASI is linked, with shadowing allowed.
pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wasi::tcp::add_to_linker::<State, HasSelf<State>>(linker, |state| state)?;
    tcp_create_socket::add_to_linker::<State, HasSelf<State>>(linker, |state| state)?;
    ip_name_lookup::add_to_linker::<State, HasSelf<State>>(linker, |state| state)
}

/// One instance's sockets. Making one allocates nothing.
#[derive(Default)]
pub struct Sockets {
    names: Names,
    /// Cloned by each connection, to count them.
    open: Option<Arc<()>>,
}

/// Wasmtime's bindings name its own types, while the table holds ours and checks which is which.
fn retyped<From: 'static, To: 'static>(handle: &Resource<From>) -> Resource<To> {
    match handle.owned() {
        true => Resource::new_own(handle.rep()),
        false => Resource::new_borrow(handle.rep()),
    }
}

/// The bindings of the linked interfaces need this one's error conversion.
impl network::Host for State {
    fn convert_error_code(&mut self, error: SocketError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn network_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        let error = self.table.get(&error)?.downcast_ref::<std::io::Error>();
        Ok(error.map(ErrorCode::from))
    }
}

impl network::HostNetwork for State {
    fn drop(&mut self, network: Resource<Network>) -> wasmtime::Result<()> {
        self.table.delete(network)?;
        Ok(())
    }
}

//! `wasi:sockets/tcp`. A socket holds nothing of the system's until a grant lets it connect.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::sockets::network::{
    ErrorCode, IpAddressFamily, IpSocketAddress, Network,
};
use wasmtime_wasi::p2::bindings::sockets::tcp::{self, ShutdownType, TcpSocket};
use wasmtime_wasi::p2::bindings::sockets::tcp_create_socket;
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream, DynPollable, Pollable, SocketResult, subscribe,
};

use super::connection::Connection;
use super::retyped;
use crate::egress::Error;
use crate::policy::{Denial, Limit};
use crate::providers::wasm::instance::state::State;

type Handle = Resource<TcpSocket>;
type Reader = Resource<DynInputStream>;
type Writer = Resource<DynOutputStream>;

struct Socket {
    family: IpAddressFamily,
    /// With the address as the guest gave it.
    connection: Option<(Connection, IpSocketAddress)>,
}

#[async_trait::async_trait]
impl Pollable for Socket {
    async fn ready(&mut self) {
        if let Some((connection, _)) = &mut self.connection {
            connection.wait_for_outcome().await;
        }
    }
}

impl State {
    fn socket(&mut self, this: &Handle) -> wasmtime::Result<&mut Socket> {
        Ok(self.table.get_mut(&retyped(this))?)
    }

    fn established(&self, this: &Handle) -> SocketResult<&(Connection, IpSocketAddress)> {
        let connection = self
            .table
            .get::<Socket>(&retyped(this))?
            .connection
            .as_ref();
        let established = connection.filter(|(it, _)| it.is_established());
        Ok(established.ok_or(ErrorCode::InvalidState)?)
    }
}

impl tcp_create_socket::Host for State {
    fn create_tcp_socket(&mut self, family: IpAddressFamily) -> SocketResult<Handle> {
        let connection = None;
        Ok(retyped(&self.table.push(Socket { family, connection })?))
    }
}

/// Methods that can only fail.
macro_rules! refuse {
    ($code:ident: $($method:ident($($argument:ty)?) -> $ok:ty;)+) => {$(
        fn $method(&mut self, _: Handle $(, _: $argument)?) -> SocketResult<$ok> {
            Err(ErrorCode::$code.into())
        }
    )+};
}

impl tcp::Host for State {}

impl tcp::HostTcpSocket for State {
    fn start_connect(
        &mut self,
        this: Handle,
        _: Resource<Network>,
        address: IpSocketAddress,
    ) -> SocketResult<()> {
        let socket = self.table.get_mut::<Socket>(&retyped(&this))?;
        if socket.connection.is_some() {
            return Err(ErrorCode::InvalidState.into());
        }
        let sockets = &mut self.net.sockets;
        let endpoint = sockets.names.endpoint(address.into());
        let endpoint = endpoint.ok_or(ErrorCode::InvalidArgument)?;
        let open = sockets.open.get_or_insert_default();
        if Arc::strong_count(open) > self.settings.limits.parallel_requests as usize {
            self.incidents.exceed(Limit::ParallelRequests);
            return Err(ErrorCode::NewSocketLimit.into());
        }
        let counted = open.clone();
        let started = (self.net).start(|client| Connection::start(client, &endpoint, counted));
        socket.connection = Some((started.map_err(error_code)?, address));
        Ok(())
    }

    fn finish_connect(&mut self, this: Handle) -> SocketResult<(Reader, Writer)> {
        let socket = self.table.get_mut::<Socket>(&retyped(&this))?;
        let (connection, _) = socket.connection.as_mut().ok_or(ErrorCode::NotInProgress)?;
        if let Err(error) = connection.outcome().ok_or(ErrorCode::WouldBlock)? {
            socket.connection = None;
            return Err(error_code(error).into());
        }
        let (input, output) = connection.take_streams().ok_or(ErrorCode::NotInProgress)?;
        Ok((self.table.push(input)?, self.table.push(output)?))
    }

    fn shutdown(&mut self, this: Handle, which: ShutdownType) -> SocketResult<()> {
        let (connection, _) = self.established(&this)?;
        if which != ShutdownType::Send {
            connection.end_input();
        }
        if which != ShutdownType::Receive {
            connection.end_output();
        }
        Ok(())
    }

    /// The host's own address is not the guest's to know.
    fn local_address(&mut self, this: Handle) -> SocketResult<IpSocketAddress> {
        let any: IpAddr = match self.established(&this)?.1 {
            IpSocketAddress::Ipv4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpSocketAddress::Ipv6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        Ok(SocketAddr::new(any, 0).into())
    }

    fn remote_address(&mut self, this: Handle) -> SocketResult<IpSocketAddress> {
        Ok(self.established(&this)?.1)
    }

    fn address_family(&mut self, this: Handle) -> wasmtime::Result<IpAddressFamily> {
        Ok(self.socket(&this)?.family)
    }

    fn subscribe(&mut self, this: Handle) -> wasmtime::Result<Resource<DynPollable>> {
        subscribe::<Socket>(&mut self.table, retyped(&this))
    }

    fn drop(&mut self, this: Handle) -> wasmtime::Result<()> {
        self.table.delete::<Socket>(retyped(&this))?;
        Ok(())
    }

    async fn start_bind(
        &mut self,
        _: Handle,
        _: Resource<Network>,
        _: IpSocketAddress,
    ) -> SocketResult<()> {
        let action = "bind a socket or listen on one";
        self.incidents.deny(Denial::Forbidden(action.into()));
        Err(ErrorCode::AccessDenied.into())
    }

    async fn start_listen(&mut self, _: Handle) -> SocketResult<()> {
        Err(ErrorCode::InvalidState.into())
    }

    fn is_listening(&mut self, _: Handle) -> wasmtime::Result<bool> {
        Ok(false)
    }

    refuse! { NotInProgress:
        finish_bind() -> ();
        finish_listen() -> ();
    }

    refuse! { InvalidState:
        accept() -> (Handle, Reader, Writer);
    }

    // The host sets a connection's options.
    refuse! { NotSupported:
        set_listen_backlog_size(u64) -> ();
        keep_alive_enabled() -> bool;
        set_keep_alive_enabled(bool) -> ();
        keep_alive_idle_time() -> u64;
        set_keep_alive_idle_time(u64) -> ();
        keep_alive_interval() -> u64;
        set_keep_alive_interval(u64) -> ();
        keep_alive_count() -> u32;
        set_keep_alive_count(u32) -> ();
        hop_limit() -> u8;
        set_hop_limit(u8) -> ();
        receive_buffer_size() -> u64;
        set_receive_buffer_size(u64) -> ();
        send_buffer_size() -> u64;
        set_send_buffer_size(u64) -> ();
    }
}

fn error_code(error: Error) -> ErrorCode {
    match error {
        Error::Denied(_) | Error::NotPublic | Error::Revoked => ErrorCode::AccessDenied,
        Error::TooManyRequests => ErrorCode::NewSocketLimit,
        Error::Refused => ErrorCode::ConnectionRefused,
        Error::Reset => ErrorCode::ConnectionReset,
        Error::ConnectTimeout => ErrorCode::Timeout,
        // `connect` has no code for a name that does not resolve. The log has the cause.
        _ => ErrorCode::RemoteUnreachable,
    }
}

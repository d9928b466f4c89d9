//! TLS, which always checks the server's chain and name.

use std::io::{Read, Write};
use std::net::TcpStream;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use toolcrib_sdk::{Error, Result, bail, expand_home};

use crate::settings::Settings;

pub fn start(mut socket: TcpStream, settings: &Settings) -> Result<impl Read + Write + use<>> {
    let roots = match &settings.roots {
        Some(path) => read_roots(path).map_err(|it| it.context(format!("sslrootcert {path}")))?,
        None => webpki_roots::TLS_SERVER_ROOTS.iter().cloned().collect(),
    };
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is small and builds for wasm"
    )]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let name = ServerName::try_from(settings.host.clone())?;
    let mut tls = ClientConnection::new(config.into(), name)?;

    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request)?;
    // One byte only: nothing that came before the handshake may pass for the server's word.
    let mut answer = [0];
    socket.read_exact(&mut answer)?;
    if answer != *b"S" {
        bail!(
            "the server does not offer TLS.\n\
             hint: on a network that you trust, add sslmode=disable to DATABASE_URL"
        );
    }
    while tls.is_handshaking() {
        tls.complete_io(&mut socket).map_err(|error| {
            let hint = match error.get_ref().and_then(|it| it.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(
                    rustls::CertificateError::UnknownIssuer,
                )) => "\nhint: for a private CA, add sslrootcert=PATH to DATABASE_URL",
                _ => "",
            };
            Error::new(format!("TLS failed: {error}{hint}"))
        })?;
    }
    Ok(StreamOwned::new(tls, socket))
}

fn read_roots(path: &str) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(&std::fs::read(expand_home(path))?) {
        roots.add(certificate?)?;
    }
    if roots.is_empty() {
        bail!("it holds no PEM certificate");
    }
    Ok(roots)
}

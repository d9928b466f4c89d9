//! What makes each runtime use the proxy and trust its certificates.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Launch;
use super::control::Variables;
use crate::egress::{Proxy, Via};
use crate::home::disk;

/// Where each system keeps its roots in one file.
const SYSTEM_ROOTS: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Each replaces the roots of some library.
const ROOTS_VARIABLES: [&str; 7] = [
    "AWS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

const LARGEST_BUNDLE: u64 = 16 << 20;

/// Java's default. The store holds nothing secret.
const STORE_PASSWORD: &str = "changeit";

type Certificates = Vec<CertificateDer<'static>>;

/// Sets the variables for a proxy on the loopback's `port`. Returns the files that they name,
/// which are to be put in `folder`.
pub fn configure(
    launch: &Launch,
    proxy: &Proxy,
    port: u16,
    folder: &Path,
    variables: &mut Variables,
) -> Vec<(PathBuf, Vec<u8>)> {
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
        variables.set(name, format!("http://127.0.0.1:{port}"));
    }
    variables.add_java_options(&format!(
        "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} -Dhttp.nonProxyHosts= \
         -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port}"
    ));

    // The rest slows a start, and makes Node load its HTTP client, which takes 18 MB.
    if launch.grants.net.is_empty() {
        return Vec::new();
    }
    variables.set("NODE_USE_ENV_PROXY", "1");

    // Most TLS passes through, so the program must also trust what the operator does.
    let own = parse(proxy.ca_certificate().unwrap_or_default());
    let named_by = |variable| read(Path::new(&std::env::var_os(variable)?));
    let mut files = Vec::new();
    let extra = [
        named_by("NODE_EXTRA_CA_CERTS").unwrap_or_default(),
        own.clone(),
    ]
    .concat();
    if !extra.is_empty() {
        let file = folder.join("extra-roots.pem");
        variables.set("NODE_EXTRA_CA_CERTS", &file);
        files.push((file, pem(&extra)));
    }
    let operators = named_by("SSL_CERT_FILE");
    if operators.is_some() || !own.is_empty() {
        let systems = || SYSTEM_ROOTS.iter().find_map(|file| read(Path::new(file)));
        let roots = [operators.or_else(systems).unwrap_or_default(), own].concat();
        let (bundle, store) = (folder.join("roots.pem"), folder.join("roots.jks"));
        for name in ROOTS_VARIABLES {
            variables.set(name, &bundle);
        }
        variables.add_java_options(&format!(
            "-Djavax.net.ssl.trustStore={} -Djavax.net.ssl.trustStorePassword={STORE_PASSWORD}",
            store.display()
        ));
        files.extend([(bundle, pem(&roots)), (store, java_key_store(&roots))]);
    }
    files
}

/// Only the certificates: the file may hold a private key as well.
fn read(file: &Path) -> Option<Certificates> {
    Some(parse(&disk::read_text(file, LARGEST_BUNDLE).ok()?))
}

fn parse(pem: &str) -> Certificates {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .flatten()
        .collect()
}

fn pem(certificates: &Certificates) -> Vec<u8> {
    let mut text = String::new();
    for certificate in certificates {
        text.push_str("-----BEGIN CERTIFICATE-----\n");
        for line in certificate.chunks(48) {
            base64::prelude::BASE64_STANDARD.encode_string(line, &mut text);
            text.push('\n');
        }
        text.push_str("-----END CERTIFICATE-----\n");
    }
    text.into_bytes()
}

/// The JKS format, which every Java reads as its trust store.
fn java_key_store(certificates: &Certificates) -> Vec<u8> {
    const MAGIC: u32 = 0xfeed_feed;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let header = [MAGIC, VERSION, certificates.len() as u32];
    let mut store = header.map(u32::to_be_bytes).concat();
    for (alias, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&alias.to_string()));
        store.extend(0u64.to_be_bytes()); // when it was added
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend_from_slice(certificate);
    }
    let mut digest = ring::digest::Context::new(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY);
    for unit in STORE_PASSWORD.encode_utf16() {
        digest.update(&unit.to_be_bytes());
    }
    digest.update(b"Mighty Aphrodite"); // the format's salt
    digest.update(&store);
    store.extend_from_slice(digest.finish().as_ref());
    store
}

/// Hands each connection to the proxy. Dropping the future closes them all.
pub async fn serve(listener: TcpListener, proxy: Arc<Proxy>, via: impl Fn(&TcpStream) -> Via) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let via = via(&stream);
                connections.spawn(proxy.clone().serve(stream, via));
            }
            // Out of descriptors, most likely. To try again at once would spin.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

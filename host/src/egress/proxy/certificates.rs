//! The certificate that a process is shown for the origins that have a credential.

use std::net::IpAddr;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsAcceptor;
use url::{Host, Origin};

use crate::egress::{Error, route};
use crate::policy::Credential;

/// The CA signs one certificate, and its key is then dropped. No key is ever written.
pub struct Certificates {
    /// As PEM.
    pub ca: String,
    pub acceptor: TlsAcceptor,
}

impl Certificates {
    /// None if no https origin has a credential.
    pub fn new(credentials: &[Credential]) -> Result<Option<Self>, Error> {
        let mut hosts: Vec<String> = (credentials.iter())
            .filter_map(|credential| match &credential.origin {
                Origin::Tuple(scheme, host, _) if scheme == "https" => Some(match host {
                    Host::Domain(name) => name.trim_end_matches('.').into(),
                    Host::Ipv4(address) => address.to_string(),
                    Host::Ipv6(address) => address.to_string(),
                }),
                _ => None,
            })
            .collect();
        hosts.sort();
        hosts.dedup();
        if hosts.is_empty() {
            return Ok(None);
        }
        Self::issue(hosts).map(Some).map_err(Error::internal)
    }

    /// Python's strict checks need the key usages and the key identifiers.
    fn issue(hosts: Vec<String>) -> anyhow::Result<Self> {
        let mut ca = CertificateParams::default();
        (ca.distinguished_name).push(DnType::CommonName, "toolcrib proxy CA");
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        ca.name_constraints = Some(NameConstraints {
            permitted_subtrees: hosts.iter().map(|host| subtree(host)).collect(),
            excluded_subtrees: Vec::new(),
        });
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;

        let mut leaf = CertificateParams::new(hosts)?;
        (leaf.distinguished_name).push(DnType::CommonName, "toolcrib proxy");
        leaf.is_ca = IsCa::ExplicitNoCa;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![leaf.signed_by(&key, &ca)?.into()];

        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let builder = ServerConfig::builder_with_provider(route::crypto_provider()?.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth();
        let mut config = builder.with_single_cert(chain, key)?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Self {
            ca: ca.pem(),
            acceptor: Arc::new(config).into(),
        })
    }
}

fn subtree(host: &str) -> GeneralSubtree {
    match host.parse() {
        Ok(IpAddr::V4(ip)) => GeneralSubtree::IpAddress(CidrSubnet::V4(ip.octets(), [255; 4])),
        Ok(IpAddr::V6(ip)) => GeneralSubtree::IpAddress(CidrSubnet::V6(ip.octets(), [255; 16])),
        Err(_) => GeneralSubtree::DnsName(host.into()),
    }
}

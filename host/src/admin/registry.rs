//! Pulls and pushes plugins in the CNCF's Wasm OCI artifact layout.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{self, OciDescriptor, OciImageManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::json;
use wasmparser::{Parser, Payload};

use super::download::{self, Progress};
use super::{Admin, block_on};
use crate::home::records::pins::Summary;
use crate::home::{self, disk};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
const TITLE: &str = "org.opencontainers.image.title";

impl Admin {
    /// Publishes a file that loads. Returns a reference, by digest, to what was pushed.
    pub fn push(&self, file: &Path, reference: &str) -> Result<String> {
        let (config, artifact) = (self.home.read_config()?, Artifact::new(reference)?);
        let bytes = download::read_file(file, config.server.plugin_size)?;
        let summary = self.summary_of(&config, file)?;
        let is_same = summary.sha256 == disk::digest(&bytes);
        ensure!(is_same, "{} changed while it was read", file.display());
        block_on(artifact.push(bytes, &summary))
            .with_context(|| format!("cannot push to {reference}"))
    }
}

/// A tag or digest in a registry's repository.
pub struct Artifact {
    reference: Reference,
    client: Client,
    login: RegistryAuth,
}

impl Artifact {
    /// `text` is `[oci://]REGISTRY/REPOSITORY[:TAG][@DIGEST]`.
    pub fn new(text: &str) -> Result<Self> {
        const FORM: &str = "hint: write it as oci://REGISTRY/REPOSITORY:TAG, in lower case";
        let text = text.strip_prefix("oci://").unwrap_or(text);
        // Docker's default would publish a mistyped name on Docker Hub.
        let host = text.split_once('/').map_or("", |(host, _)| host);
        ensure!(
            host.contains(['.', ':']) || host == "localhost",
            "{text} names no registry\n{FORM}"
        );
        let reference: Reference = text
            .parse()
            .map_err(|error| anyhow!("{text}: {error}\n{FORM}"))?;
        let is_local = format!("http://{host}")
            .parse()
            .is_ok_and(|url| download::is_loopback(&url));
        let client = Client::try_from(ClientConfig {
            protocol: if is_local {
                ClientProtocol::Http
            } else {
                ClientProtocol::Https
            },
            user_agent: crate::USER_AGENT,
            connect_timeout: Some(download::CONNECT_TIMEOUT),
            read_timeout: Some(download::READ_TIMEOUT * 5),
            // Not every registry takes a blob in chunks.
            use_monolithic_push: true,
            ..ClientConfig::default()
        })?;
        Ok(Self {
            login: docker_login(reference.registry())?,
            reference,
            client,
        })
    }

    /// The last part of the repository's name.
    pub fn name(&self) -> &str {
        let repository = self.reference.repository();
        repository.rsplit('/').next().unwrap_or_default()
    }

    async fn manifest(&self) -> Result<(OciImageManifest, String)> {
        let pull = self
            .client
            .pull_image_manifest(&self.reference, &self.login);
        pull.await.map_err(|error| self.explain(error))
    }

    /// The client checks the manifest against the reference's digest, and the file against the manifest.
    pub async fn pull(&self, limit: u64, progress: Progress<'_>) -> Result<Vec<u8>> {
        let (manifest, _) = self.manifest().await?;
        let layer = wasm_layer(&manifest)?;
        let size = u64::try_from(layer.size).context("the manifest gives a negative size")?;
        download::check_size(size, limit)?;
        // By digest alone: a descriptor can send the client to other hosts.
        let digest = layer.digest.as_str();
        let blob = self.client.pull_blob_stream(&self.reference, digest).await;
        let chunks = blob.map_err(|error| self.explain(error))?.stream;
        let bytes = download::collect(chunks, Some(size), limit, progress).await?;
        ensure!(
            bytes.len() as u64 == size,
            "the file's size is not the one in the manifest"
        );
        Ok(bytes)
    }

    async fn push(&self, bytes: Vec<u8>, summary: &Summary) -> Result<String> {
        ensure!(
            self.reference.digest().is_none(),
            "push to a tag, not to a digest"
        );
        let mut about = json!({
            "created": jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            "architecture": "wasm",
            "os": "wasip1",
            "layerDigests": [format!("sha256:{}", disk::digest(&bytes))],
        });
        if Parser::is_component(&bytes) {
            about["os"] = "wasip2".into();
            about["component"] = interfaces(&bytes)?;
        }
        let config = Config::new(about.to_string(), CONFIG_TYPE.into(), None);
        let title = BTreeMap::from([(TITLE.into(), format!("{}.wasm", self.name()))]);
        let layers = [ImageLayer::new(bytes, LAYER_TYPE.into(), Some(title))];
        let notes = [
            ("description", &summary.description),
            ("version", &summary.version),
        ];
        let notes = notes.into_iter().filter_map(|(key, text)| {
            Some((format!("org.opencontainers.image.{key}"), text.clone()?))
        });
        let mut manifest = OciImageManifest::build(&layers, &config, Some(notes.collect()));
        manifest.media_type = Some(manifest::OCI_IMAGE_MEDIA_TYPE.into());

        let (client, reference) = (&self.client, &self.reference);
        let push = client.push(reference, &layers, config, &self.login, Some(manifest));
        push.await.map_err(|error| self.explain(error))?;
        let (stored, digest) = self.manifest().await?;
        ensure!(
            wasm_layer(&stored)?.digest == layers[0].sha256_digest(),
            "the tag now names another file"
        );
        let (registry, repository) = (reference.registry(), reference.repository());
        Ok(format!("oci://{registry}/{repository}@{digest}"))
    }

    fn explain(&self, error: OciDistributionError) -> anyhow::Error {
        let registry = self.reference.registry();
        match error {
            OciDistributionError::UnauthorizedError { .. }
            | OciDistributionError::AuthenticationFailure(_)
            | OciDistributionError::ServerError {
                code: 401 | 403, ..
            } => {
                let what = if self.login == RegistryAuth::Anonymous {
                    "asks for a login"
                } else {
                    "refused the login"
                };
                anyhow!("{registry} {what}\nhint: docker login {registry}")
            }
            OciDistributionError::RegistryError { envelope, .. } => {
                let messages = Vec::from_iter(envelope.errors.iter().map(|one| &*one.message));
                anyhow!("{registry} answered: {}", messages.join("; "))
            }
            other => other.into(),
        }
    }
}

/// `oras push` and older tools give the layer other types than the standard's.
fn wasm_layer(manifest: &OciImageManifest) -> Result<&OciDescriptor> {
    let is_wasm = |layer: &&OciDescriptor| {
        let title = layer
            .annotations
            .as_ref()
            .and_then(|notes| notes.get(TITLE));
        layer.media_type == LAYER_TYPE
            || layer.media_type.ends_with("+wasm")
            || title.is_some_and(|title| title.ends_with(".wasm"))
    };
    match manifest.layers.iter().filter(is_wasm).collect::<Vec<_>>()[..] {
        [layer] => Ok(layer),
        [] => bail!("it is not a Wasm artifact: none of its layers is {LAYER_TYPE}"),
        _ => bail!("it holds several .wasm files, and a plugin is one"),
    }
}

/// The names that the outermost component imports and exports.
fn interfaces(bytes: &[u8]) -> Result<serde_json::Value> {
    let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(bytes) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imports.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.push(export?.name.name);
                }
            }
            _ => {}
        }
    }
    Ok(json!({ "exports": exports, "imports": imports }))
}

fn docker_login(registry: &str) -> Result<RegistryAuth> {
    let folder = std::env::var_os("DOCKER_CONFIG")
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from);
    let Some(folder) = folder.or_else(|| Some(home::user_folder()?.join(".docker"))) else {
        return Ok(RegistryAuth::Anonymous);
    };
    let file = folder.join("config.json");
    let text =
        disk::found(disk::read_text(&file, 8 << 20)).with_context(disk::cannot("read", &file))?;
    let Some(text) = text.filter(|text| !text.trim().is_empty()) else {
        return Ok(RegistryAuth::Anonymous);
    };
    // Docker files its Hub's login under this address.
    let server = if registry == "docker.io" {
        "https://index.docker.io/v1/"
    } else {
        registry
    };
    match docker_credential::get_credential_from_reader(text.as_bytes(), server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            Ok(RegistryAuth::Basic(user, password))
        }
        Ok(DockerCredential::IdentityToken(_)) => bail!(
            "the login for {registry} is an identity token, which toolcrib cannot use\n\
             hint: log in with a user name and a password or access token"
        ),
        Err(CredentialRetrievalError::ConfigReadError) => {
            bail!("{} is not a valid Docker config", file.display())
        }
        // A helper also fails when it simply has no login, and public artifacts need none.
        Err(_) => Ok(RegistryAuth::Anonymous),
    }
}

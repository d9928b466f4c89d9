//! Works out the table of a remote server from a client's entry.

use anyhow::{Context, Error, Result, ensure};

use crate::admin::Admin;
use crate::admin::clients::{RemoteEntry, ServerProgram};
use crate::admin::mount::{ToolFilter, text};
use crate::admin::remote::RemotePlan;
use crate::home::config::edit::Grant;
use crate::home::credential_value;
use crate::policy::{CredentialConfig, Placement, Source, names};

/// The error says why the server must stay. Any header may be a key, so each becomes a credential.
pub fn plan(
    admin: &Admin,
    name: &str,
    remote: RemoteEntry,
    entry: ServerProgram,
) -> Result<RemotePlan> {
    let name = names::normalised(name).map_err(Error::msg)?;
    let mut plan = admin.plan_remote(Some(&name), &remote.url)?;
    let mut credentials = Vec::new();
    for (header, value) in remote.headers {
        http::HeaderName::try_from(&header).context("one of its headers has no valid name")?;
        let (placement, value) = match value.strip_prefix("Bearer ") {
            Some(token) if header.eq_ignore_ascii_case("authorization") => {
                (Placement::Bearer, token)
            }
            _ => (Placement::Header(header.clone()), value.as_str()),
        };
        let value = credential_value(&placement, value).with_context(|| format!("in {header}"))?;
        credentials.push(CredentialConfig {
            origin: plan.url.origin(),
            placement,
            value: text(value.0),
        });
    }
    plan.needs_tools = true;
    plan.filter = ToolFilter::of_client(entry.included, entry.excluded);
    if plan.table.url.is_none() {
        plan.grants = credentials.into_iter().map(Grant::Credential).collect();
        plan.timeout = entry.timeout;
        return Ok(plan);
    }

    let with_value = |held: &CredentialConfig| {
        let value = match &held.value {
            Source::Secret(name) => text(admin.home.secret(name).ok()??.value?),
            other => other.clone(),
        };
        Some(CredentialConfig {
            value,
            ..held.clone()
        })
    };
    let held = Vec::from_iter(plan.table.credentials.iter().map(with_value));
    ensure!(
        held.len() == credentials.len()
            && credentials.into_iter().all(|it| held.contains(&Some(it))),
        "toolcrib already has {name}, with other credentials"
    );
    ensure!(
        plan.table.enabled != Some(false),
        "toolcrib has {name} switched off"
    );
    Ok(plan)
}

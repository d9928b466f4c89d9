//! Stores secrets, and has a plugin's requests carry them.

use anyhow::{Error, Result, bail, ensure};

use super::grant::GrantPlan;
use super::{Action, Admin, Finding};
use crate::home;
use crate::home::config::edit::{self, Grant, plugin_table};
use crate::policy::net::{self, Reach};
use crate::policy::{
    Caller, Config, CredentialConfig, Origin, Placement, PluginConfig, ServerUrl, Source, names,
};

/// To give a plugin a credential. The value comes last, so that it is not asked for in vain.
pub struct CredentialPlan {
    pub plugin: String,
    pub credential: CredentialConfig,
    /// Whose value it is. With none, it is for all who have none of their own.
    pub caller: Option<Caller>,
    /// A first grant is pinned, as by `grant`. An earlier choice of pin stands.
    pub pinning: Option<GrantPlan>,
}

/// A stored secret, without its value.
pub struct SecretUse {
    pub name: String,
    pub origin: Option<String>,
    pub plugins: Vec<String>,
    pub has_shared_value: bool,
    /// The ids of those with a value of their own.
    pub callers: Vec<String>,
}

pub struct RemovedSecret {
    /// Each with its plugin.
    pub revoked: Vec<(String, Grant)>,
    /// The plugins that still name it in `env`, and so cannot be served.
    pub broken: Vec<String>,
}

impl Admin {
    /// None unless there is an origin and `name` is a plugin's. Then use [`Self::set_secret`].
    pub fn plan_credential(
        &self,
        name: &str,
        origin: Option<&Origin>,
        placement: Option<Placement>,
    ) -> Result<Option<CredentialPlan>> {
        Source::check_secret_name(name).map_err(Error::msg)?;
        let config = self.home.read_config()?;
        let plugin = names::normalised(name).unwrap_or_default();
        let is_plugin = self.is_plugin(&config, &plugin)?;
        let table = plugin_table(&config, &plugin);
        // A remote server has one origin. A secret that is in use only gets a new value.
        let is_new = placement.is_some() || users(&config, name).is_empty();
        let own_origin = table.url.as_ref().filter(|_| is_new).map(ServerUrl::origin);
        let Some(origin) = origin.or(own_origin.as_ref()).filter(|_| is_plugin) else {
            return match placement {
                None => Ok(None),
                Some(_) if is_plugin => bail!("say where it may be sent, with --origin"),
                Some(_) => Err(self.no_such_plugin(name)),
            };
        };
        let earlier = table.credentials.iter().find(|old| old.origin == *origin);
        let placement = placement.or_else(|| Some(earlier?.placement.clone()));
        let is_first = table.sha256.is_none() && !table.has_grants();
        let pinning = match self.plugin_file(&plugin)? {
            Some(_) if is_first => Some(self.plan_grant(&plugin, Vec::new(), false, None)?),
            _ => None,
        };
        let credential = credential(&plugin, origin, placement);
        Ok(Some(CredentialPlan {
            plugin,
            credential,
            caller: None,
            pinning,
        }))
    }

    /// Stores a value for the config to name. A new value stays bound to the old one's origin.
    pub fn set_secret(
        &self,
        name: &str,
        origin: Option<&Origin>,
        caller: Option<&Caller>,
        value: String,
    ) -> Result<Option<Finding>> {
        let config = self.home.read_config()?;
        let is_unused = users(&config, name).is_empty();
        // A value that cannot be sent would keep the plugin from every caller.
        let credentials = config.plugins.values().flat_map(|table| &table.credentials);
        for credential in credentials.filter(|it| it.value == Source::Secret(name.into())) {
            home::credential_value(&credential.placement, &value)?;
        }
        let old_origin = || self.home.secret(name).ok()??.origin;
        let origin = origin.map(Origin::to_string).or_else(old_origin);
        self.home.set_secret_for(name, caller, origin, value)?;
        let advice = format!(
            "give a plugin's name and --origin, or write {{ secret = \"{name}\" }} as a value in {}",
            self.home.config.display()
        );
        Ok(is_unused.then(|| Finding::warning("nothing uses it yet").with_hint(advice)))
    }

    pub fn secrets(&self) -> Result<Vec<SecretUse>> {
        let config = self.home.read_config()?;
        let mut secrets = Vec::new();
        for name in self.home.secret_names()? {
            let stored = self.home.secret(&name)?.unwrap_or_default();
            let mut plugins = users(&config, &name);
            plugins.dedup();
            secrets.push(SecretUse {
                name,
                origin: stored.origin,
                plugins,
                has_shared_value: stored.value.is_some(),
                callers: stored.callers.into_keys().collect(),
            });
        }
        Ok(secrets)
    }

    /// The caller then gets the shared value, if there is one.
    pub fn remove_secret_for(&self, name: &str, caller: &Caller) -> Result<()> {
        ensure!(
            self.home.remove_secret_for(name, caller)?,
            "the secret {name} has no value for {}\nhint: {}",
            caller.id,
            self.home.hints().command(&["secret", "list"])
        );
        Ok(())
    }

    /// A warning for a token that does not exist, as when its name is mistyped.
    pub fn unknown_caller(&self, caller: &Caller) -> Option<Finding> {
        let name = caller.id.strip_prefix("token:")?;
        let exists = self
            .tokens()
            .ok()?
            .iter()
            .any(|(own, ..)| own.as_str() == name);
        (!exists).then(|| Finding::warning(format!("there is no token {name} yet")))
    }

    /// Also revokes the credentials that use it.
    pub fn remove_secret(&self, name: &str) -> Result<RemovedSecret> {
        let (mut edit, mut revoked) = (self.home.edit_config()?, Vec::new());
        let source = Source::Secret(name.into());
        let uses_it = |held: &Grant| matches!(held, Grant::Credential(one) if one.value == source);
        for plugin in users(edit.config(), name) {
            let grants = edit.revoke(&plugin, uses_it)?;
            revoked.extend(grants.into_iter().map(|grant| (plugin.clone(), grant)));
        }
        ensure!(
            self.home.remove_secret(name)? || !revoked.is_empty(),
            "there is no secret {name}\nhint: {}",
            self.home.hints().command(&["secret", "list"])
        );
        let broken = users(edit.config(), name);
        edit.save().map(|()| RemovedSecret { revoked, broken })
    }
}

impl CredentialPlan {
    /// Returns the name that the value is stored under.
    pub fn apply(&self, admin: &Admin, value: &str, has_consent: bool) -> Result<String> {
        let (home, plugin, mut credential) = (&admin.home, &self.plugin, self.credential.clone());
        let value = home::credential_value(&credential.placement, value)?.0;
        let mut edit = home.edit_config()?;
        // The plugin may have been installed anew, and pinned, since the plan was made.
        if let (Some(pinning), None) = (&self.pinning, edit.table(plugin).sha256) {
            pinning.write_pin(&mut edit, has_consent)?;
        }
        let name = self.secret_name(admin, edit.config())?;
        credential.value = Source::Secret(name.clone());
        edit.grant(plugin, &Grant::Credential(credential))?;
        let origin = Some(self.credential.origin.to_string());
        home.set_secret_for(&name, self.caller.as_ref(), origin, value)?;
        edit.save().map(|()| name)
    }

    /// That of the credential being replaced, unless it is shared. Else the first that is free.
    fn secret_name(&self, admin: &Admin, config: &Config) -> Result<String> {
        let mut held = plugin_table(config, &self.plugin).credentials.into_iter();
        let replaced = held.find(|old| edit::clash(old, &self.credential));
        if let Some(Source::Secret(name)) = replaced.map(|old| old.value)
            && users(config, &name).len() == 1
        {
            return Ok(name);
        }
        let (mut name, origin) = (self.plugin.clone(), self.credential.origin.to_string());
        for number in 2.. {
            let stored = admin.home.secret(&name)?;
            let is_for_other = stored.is_some_and(|old| old.origin.as_ref() != Some(&origin));
            if !is_for_other && users(config, &name).is_empty() {
                break;
            }
            name = format!("{}_{number}", self.plugin);
        }
        Ok(name)
    }

    /// Why no request carries the credential yet, if that is so after `apply`.
    pub fn obstacle(&self, admin: &Admin) -> Option<Finding> {
        let (name, origin) = (&self.plugin, &self.credential.origin);
        if let Ok(Some(why)) = admin.settings(name).map(|it| it.withheld) {
            let text = format!("not yet, since {why}");
            return Some(Finding::warning(text).with_hint(Action::Pin(name.clone())));
        }
        let table = plugin_table(&admin.home.read_config().ok()?, name);
        let text = format!("{name} may not reach that origin yet");
        let allow = Action::AllowOrigin(name.clone(), origin.clone());
        is_out_of_reach(&table, origin).then(|| Finding::warning(text).with_hint(allow))
    }
}

/// A credential whose secret is named as the plugin. It is a bearer token by default.
pub fn credential(plugin: &str, origin: &Origin, placement: Option<Placement>) -> CredentialConfig {
    CredentialConfig {
        origin: origin.clone(),
        placement: placement.unwrap_or(Placement::Bearer),
        value: Source::Secret(plugin.into()),
    }
}

pub(super) fn is_out_of_reach(table: &PluginConfig, origin: &Origin) -> bool {
    // With no `base_url`, only the document knows the API's origin.
    if table.openapi.is_some()
        && table
            .base_url
            .iter()
            .all(|base| base.url().origin() == origin.0)
    {
        return false;
    }
    let url = origin.to_string().parse();
    table.url.as_ref().is_none_or(|own| own.origin() != *origin)
        && url.is_ok_and(|url| net::reach(&table.net, &url) == Reach::Denied)
}

/// The plugins that take a value from the secret `name`, once for each use.
fn users(config: &Config, name: &str) -> Vec<String> {
    let (wanted, mut users) = (Source::Secret(name.into()), Vec::new());
    for (plugin, table) in &config.plugins {
        let uses = table.sources().filter(|source| **source == wanted);
        users.extend(uses.map(|_| plugin.clone()));
    }
    users
}

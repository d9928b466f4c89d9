//! Logs a caller in to a remote server, and out again.

use anyhow::{Context, Result, bail};
use url::Url;

use super::{Admin, block_on};
use crate::egress::Egress;
use crate::home::PluginFile;
use crate::home::config::edit::plugin_table;
use crate::policy::{Caller, Config, ServerUrl};
use crate::providers::remote::oauth::{Authorization, Network};

/// A login that waits for the user, and listens on loopback for their browser.
pub struct LoginPlan {
    name: String,
    server: ServerUrl,
    caller: Caller,
    authorization: Authorization,
}

impl Admin {
    /// This may register a client with the authorization server.
    pub fn plan_login(&self, name: &str, caller: Caller, scopes: &[String]) -> Result<LoginPlan> {
        let config = self.home.read_config()?;
        let server = self.server_url(&config, name)?;
        let oauth = plugin_table(&config, name).oauth.unwrap_or_default();
        let secret = oauth.client_secret.as_ref().map(|it| self.home.value(it));
        let secret = secret.transpose().context("no value for `client_secret`")?;
        // A login that cannot be read is replaced.
        let earlier = self.home.login_file(name, &caller).read(&server);
        let earlier = earlier.unwrap_or_default();
        let network = self.login_network(&config, name, &server, &caller)?;
        let begun = Authorization::begin(network, &server, &oauth, secret, earlier, scopes);
        Ok(LoginPlan {
            authorization: block_on(begun).with_context(|| format!("cannot log in to {name}"))?,
            name: name.into(),
            server,
            caller,
        })
    }

    /// Deletes one caller's login, or with none every caller's. Returns how many there were.
    pub fn log_out(&self, name: &str, caller: Option<&Caller>) -> Result<usize> {
        let count = match caller.map(|caller| self.home.login_file(name, caller)) {
            None => self.home.remove_logins(name)?,
            Some(file) if file.stamp().is_some() => file.lock()?.remove()?.into(),
            Some(_) => 0,
        };
        if count == 0 {
            self.server_url(&self.home.read_config()?, name)?;
        }
        Ok(count)
    }

    pub(super) fn server_url(&self, config: &Config, name: &str) -> Result<ServerUrl> {
        match plugin_table(config, name).url {
            Some(url) => Ok(url),
            None if self.is_plugin(config, name)? => bail!("{name} is not a remote server"),
            None => Err(self.no_such_plugin(name)),
        }
    }

    pub(super) fn login_network(
        &self,
        config: &Config,
        name: &str,
        server: &ServerUrl,
        caller: &Caller,
    ) -> Result<Network> {
        // A plugin that is switched off has no grants, and a login needs its `net`.
        let mut config = config.clone();
        config.plugins.entry(name.into()).or_default().enabled = None;
        let (path, digest) = (&self.home.config, "");
        let settings = (self.home.resolver(&config)).settings(PluginFile { name, path, digest })?;
        let settings = std::sync::Arc::new(settings).for_caller(caller);
        let egress = Egress::new(self.environment.runtime.clone());
        Network::new(&self.home, &egress, &settings, server)
    }
}

impl LoginPlan {
    /// Where the user logs in. It is an http or https URL.
    pub fn page(&self) -> &Url {
        &self.authorization.page
    }

    /// Waits for the browser, or for `pasted` to give the address that the browser was sent to.
    pub fn apply(self, admin: &Admin, pasted: impl Future<Output = String>) -> Result<()> {
        let name = &self.name;
        let login = block_on(self.authorization.finish(pasted));
        let login = login.with_context(|| format!("cannot log in to {name}"))?;
        // Under the config's lock, so that `remove` leaves no login behind.
        let edit = admin.home.edit_config()?;
        if edit.table(name).url != Some(self.server) {
            bail!("{name} was changed meanwhile; try again");
        }
        admin
            .home
            .login_file(name, &self.caller)
            .lock()?
            .write(&login)
    }
}

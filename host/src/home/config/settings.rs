//! Turns the config into one plugin's settings: checks its pin and grants, and fetches its values.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::protected;
use crate::home::{Home, PluginFile, disk};
use crate::policy::{
    CallerSecret, Config, Credential, Grants, Kind, Mount, Origin, Placement, PluginConfig, Secret,
    Settings, Source, Use, paths,
};

const LARGEST_VALUE: u64 = 1 << 20;

/// Looks at the file system once, and only if some plugin needs it. Make a new one for each reload.
pub struct Resolver<'a> {
    home: &'a Home,
    config: &'a Config,
    protected: OnceLock<Grants>,
    is_foreign: OnceLock<bool>,
}

impl Resolver<'_> {
    /// An error means that the plugin must not be served, and says why.
    pub fn settings(&self, file: PluginFile<'_>) -> Result<Settings> {
        let unlisted = PluginConfig::default();
        let table = self.config.plugins.get(file.name).unwrap_or(&unlisted);
        let kind = table.kind();
        let is_foreign = || {
            let look = || self.home.has_foreign_plugins();
            kind == Kind::Wasm && *self.is_foreign.get_or_init(look)
        };
        let default_limits = self.config.limits.over(&kind.default_limits());
        // Restrictions apply to any file of this name, whatever the pin says.
        let mut settings = Settings {
            name: file.name.into(),
            enabled: table.enabled.unwrap_or(true),
            prefix: table.prefix.clone().unwrap_or_else(|| file.name.into()),
            description: table.description.clone(),
            hide: table.hide.clone(),
            confirm: table.confirm.clone(),
            instance: table.instance,
            limits: table.limits.over(&default_limits),
            ..Settings::default()
        };
        let own_data = self.home.data_folder(file.name);
        let other_data = |key: &str| own_data.with_file_name(format!("{}@{key:.32}", file.name));
        let data = match &table.sha256 {
            Some(pin) if pin.0 != file.digest => {
                settings.withheld =
                    Some("its grants and /data are pinned to another version of its file".into());
                other_data(file.digest)
            }
            None if is_foreign() => {
                let why = "its grants are for its namesake in toolcrib's own plugins folder";
                settings.withheld = table.has_grants().then(|| why.into());
                self.home.foreign_data_folder(file.name)
            }
            _ => {
                settings.schemes = table
                    .schemes
                    .iter()
                    .map(|scheme| scheme.to_lowercase())
                    .collect();
                if settings.enabled {
                    settings.grants = self.grants(table)?;
                }
                own_data.clone()
            }
        };
        settings.grants.data = Some(data);
        Ok(settings)
    }

    /// The table's `read` and `write` grants, unless one breaks a rule.
    pub fn mounts(&self, table: &PluginConfig) -> Result<Vec<Mount>> {
        if table.read.is_empty() && table.write.is_empty() {
            return Ok(Vec::new());
        }
        let mounts = paths::mounts(
            &table.read,
            &table.write,
            crate::home::user_folder().as_deref(),
        )
        .map_err(|reason| anyhow!(reason))?;
        mounts
            .iter()
            .try_for_each(|mount| protected::check(self.protected(), mount))?;
        Ok(mounts)
    }

    fn protected(&self) -> &Grants {
        self.protected
            .get_or_init(|| protected::find(self.home, self.config))
    }

    fn grants(&self, table: &PluginConfig) -> Result<Grants> {
        let mut grants = Grants {
            mounts: self.mounts(table)?,
            net: table.net.clone(),
            sampling: table.sampling,
            roots: table.roots,
            ..Grants::default()
        };
        if !grants.mounts.is_empty() {
            grants.unreachable = self.protected().unreachable.clone();
            grants.unwritable = self.protected().unwritable.clone();
        }
        let mut caller_secrets = Vec::new();
        for (index, (name, source)) in table.env.iter().enumerate() {
            let values = self
                .home
                .values(source, None, |value| Ok(Secret(value.into())));
            let values = values.map_err(|error| anyhow!("no value for {name}: {error:#}"))?;
            let (shared, by_caller) = values.split(source, Use::Env(index));
            grants.env.push((name.clone(), shared.0));
            caller_secrets.extend(by_caller);
        }
        for (index, config) in table.credentials.iter().enumerate() {
            let (origin, placement) = (&config.origin, &config.placement);
            let check = |value: &str| credential_value(placement, value);
            let values = self.home.values(&config.value, Some(origin), check);
            let values =
                values.map_err(|error| anyhow!("no credential for {origin}: {error:#}"))?;
            let (shared, by_caller) = values.split(&config.value, Use::Credential(index));
            grants.credentials.push(Credential {
                origin: origin.0.clone(),
                placement: placement.clone(),
                value: shared,
            });
            caller_secrets.extend(by_caller);
        }
        for secret in &mut caller_secrets {
            // A remote server may take a login in its place, and says so itself if it needs more.
            secret.is_required &= table.url.is_none();
        }
        grants.caller_secrets = caller_secrets.into();
        Ok(grants)
    }
}

impl Home {
    pub fn resolver<'a>(&'a self, config: &'a Config) -> Resolver<'a> {
        Resolver {
            home: self,
            config,
            protected: OnceLock::new(),
            is_foreign: OnceLock::new(),
        }
    }

    /// Whether `--plugins` names another folder than the home's, with no `--config` to go with it.
    pub fn has_foreign_plugins(&self) -> bool {
        self.plugins_given
            && !self.config_given
            && disk::resolve(&self.plugins).target
                != disk::resolve(&self.root.join("plugins")).target
    }

    /// Where the plugin that owns this name keeps each caller's `/data`.
    pub fn data_folder(&self, name: &str) -> PathBuf {
        self.root.join("data").join(name)
    }

    /// That folder, and those of the versions that did not match its pin.
    pub fn data_folders(&self, name: &str) -> Result<Vec<PathBuf>> {
        let (mut folders, start) = (vec![self.data_folder(name)], format!("{name}@"));
        for folder in disk::list(&self.root.join("data"))? {
            let file = folder.file_name();
            let key = file.to_str().and_then(|file| file.strip_prefix(&start));
            if key.is_some_and(|key| key.bytes().all(|b| b.is_ascii_hexdigit())) {
                folders.push(folder.path());
            }
        }
        Ok(folders)
    }

    /// Where an unpinned plugin in a foreign folder keeps them.
    pub fn foreign_data_folder(&self, name: &str) -> PathBuf {
        let folder = disk::digest(self.plugins.as_os_str().as_encoded_bytes());
        self.data_folder(&format!("{name}@folder-{folder:.24}"))
    }

    /// Fetches the shared value of a source that is bound to no origin.
    pub fn value(&self, source: &Source) -> Result<Secret> {
        let values = self.values(source, None, |value| Ok(Secret(value.into())))?;
        values
            .shared
            .context("the secret has values only for single callers")
    }

    /// `origin` is where the values will be sent, if they are credentials.
    fn values(
        &self,
        source: &Source,
        origin: Option<&Origin>,
        check: impl Fn(&str) -> Result<Secret>,
    ) -> Result<Values> {
        let mut callers = BTreeMap::new();
        let shared = match source {
            Source::Text(text) => Some(text.0.clone()),
            // The error for a value that is not Unicode would quote it.
            Source::Env(name) => Some(std::env::var(name).map_err(|_| {
                anyhow!(
                    "the variable {name} is not set, as text, in toolcrib's environment\n\
                     hint: a client may not pass on your shell's variables; \
                     store the value with `toolcrib secret set`"
                )
            })?),
            Source::File(path) => {
                let text = disk::read_text(&crate::home::expand(path)?, LARGEST_VALUE)
                    .with_context(|| format!("cannot read {path}"))?;
                Some(text.trim_end_matches(['\r', '\n']).into())
            }
            Source::Secret(name) => {
                let Some(stored) = self.secret(name)? else {
                    let command = self.hints().command(&["secret", "set", name]);
                    bail!("the secret {name} is not set\nhint: {command}");
                };
                if let Some(own) = &stored.origin
                    && stored.origin != origin.map(Origin::to_string)
                {
                    bail!("the secret {name} may only be sent to {own}, as a credential");
                }
                for (id, value) in stored.callers {
                    let value = check(&value).with_context(|| format!("for the caller {id}"))?;
                    callers.insert(id, value);
                }
                stored.value
            }
        };
        let shared = shared.as_deref().map(check).transpose()?;
        Ok(Values { shared, callers })
    }
}

/// What a source gives. Only a stored secret can differ by caller.
struct Values {
    shared: Option<Secret>,
    callers: BTreeMap<String, Secret>,
}

impl Values {
    fn split(self, source: &Source, used_as: Use) -> (Secret, Option<CallerSecret>) {
        let has_shared_value = self.shared.is_some();
        let by_caller = match source {
            Source::Secret(name) if !has_shared_value || !self.callers.is_empty() => {
                Some(CallerSecret {
                    name: name.clone(),
                    used_as,
                    has_shared_value,
                    is_required: !has_shared_value,
                    values: self.callers,
                })
            }
            _ => None,
        };
        (self.shared.unwrap_or(Secret(String::new())), by_caller)
    }
}

/// `value` without the space around it, if it can be sent as `placement` says.
pub fn credential_value(placement: &Placement, value: &str) -> Result<Secret> {
    let value = value.trim();
    ensure!(!value.is_empty(), "the value is empty");
    ensure!(
        !value.contains(char::is_control),
        "the value holds a line break or another control character"
    );
    ensure!(
        *placement != Placement::Basic || value.contains(':'),
        "a basic credential has the form user:password"
    );
    Ok(Secret(value.into()))
}

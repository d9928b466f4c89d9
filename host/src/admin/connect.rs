//! Adds toolcrib to an MCP client's config.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use url::Url;

use super::clients::{Client, SERVER_NAME, ServerEntry};
use super::{Admin, Finding, Load, files};
use crate::catalog::Report;
use crate::home::{self, Home};
use crate::policy::text::one_line;

/// For a server's name and a tool's name together.
const CURSOR_NAME_LIMIT: usize = 60;

pub struct ConnectPlan {
    pub client: Client,
    pub file: PathBuf,
    pub entry: ServerEntry,
    /// The entry that the file has now.
    pub old: Option<ServerEntry>,
}

impl Admin {
    /// `remote` is a server's URL, and the variable that holds its token. With `ignore_file`, the
    /// entry keeps nothing of the one in the client's file.
    pub fn plan_connect(
        &self,
        client: Client,
        file: Option<&Path>,
        remote: Option<(&Url, Option<&str>)>,
        ignore_file: bool,
    ) -> Result<ConnectPlan> {
        // A broken config can be mended later, but a mistyped --config would go into the entry.
        if let Ok(false) = self.home.config.try_exists() {
            self.home.read_config()?;
        }
        ensure!(
            remote.is_none() || client != Client::ClaudeDesktop,
            "{client}'s config file cannot name a URL\n\
             hint: add the server in {client}, under Settings > Connectors > Add custom connector"
        );
        ensure!(
            remote.is_none() || self.home.flags().next().is_none(),
            "--plugins and --config are the server's to choose, so they do not go with --url"
        );
        let file = file.map_or_else(|| client.config_file(), home::absolute)?;
        let old = match ignore_file {
            true => None,
            false => client.entry_in(&file).with_context(|| untouched(&file))?,
        };
        let entry = match remote {
            Some((url, variable)) => {
                ServerEntry::remote(client, &file, url, variable, old.as_ref())
            }
            None => ServerEntry::local(&self.home, old.as_ref()),
        }?;
        Ok(ConnectPlan {
            client,
            file,
            entry,
            old,
        })
    }

    pub(super) fn hidden_in_cursor(&self, report: &Report) -> Option<Finding> {
        let (plugin, longest) = (&report.name, CURSOR_NAME_LIMIT - SERVER_NAME.len());
        let names = report.tools.iter().map(|tool| tool.name.as_str());
        let hidden = Vec::from_iter(names.filter(|name| name.len() > longest)).join(", ");
        let text = format!(
            "{plugin}: Cursor hides tools whose names have over {longest} characters: {hidden}"
        );
        let config = self.home.config.display();
        let advice = format!("set a shorter `prefix` under [plugins.{plugin}] in {config}");
        (!hidden.is_empty()).then(|| Finding::warning(text).with_hint(advice))
    }
}

impl ConnectPlan {
    /// Whether the client would see a new plugin only after a restart.
    pub fn lacks_find_tools(&self) -> bool {
        self.client.ignores_list_changes()
            && self.entry.is_local()
            && self.entry.find_tools().is_none()
    }

    pub fn add_find_tools(&mut self) {
        if self.entry.find_tools().is_none() {
            self.entry.args.push("--find-tools".into());
        }
    }

    /// Returns where the earlier file is kept, if there was one.
    pub fn apply(&self) -> Result<Option<PathBuf>> {
        let backup = self.client.connect(&self.file, &self.entry);
        backup.with_context(|| untouched(&self.file))
    }

    /// The tools that this client will not show.
    pub fn warnings(&self, admin: &Admin) -> Vec<Finding> {
        // Loading would make the folders of a home that is not in use.
        let is_used =
            |home: &Home| files::plugin_files(&home.plugins).is_ok_and(|it| !it.is_empty());
        let applies = self.client == Client::Cursor && self.entry.is_local();
        let Some(home) = self.entry.home().filter(|home| applies && is_used(home)) else {
            return Vec::new();
        };
        let environment = admin.environment.clone();
        let served = Admin { home, environment };
        let hidden = |report: Report| served.hidden_in_cursor(&report);
        match served.load_all(Load::Describe) {
            Ok(snapshot) => snapshot.reports().into_iter().filter_map(hidden).collect(),
            Err(error) => vec![Finding::warning(format!(
                "the plugins do not load: {error:#}"
            ))],
        }
    }
}

fn untouched(file: &Path) -> String {
    let file = file.to_string_lossy();
    let file = one_line(&file);
    format!("{file} is left as it was\nhint: mend it, or add by hand what --print shows")
}

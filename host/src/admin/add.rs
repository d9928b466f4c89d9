//! Installs a `.wasm` file, and settles whether it gets an earlier version's grants.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::pin::{self, Holder, Takeover};
use super::{Action, Admin, Description, Finding, Load, files};
use crate::home::config::edit::plugin_table;
use crate::home::disk;
use crate::home::records::pins::Summary;
use crate::policy::{Kind, Pin, PluginConfig};

pub struct AddPlan {
    pub name: String,
    pub description: Arc<Description>,
    pub takeover: Option<Takeover>,
    /// Whether there are grants or `/data` to take over.
    pub needs_consent: bool,
    /// Whether it can be installed without them. That takes another version to pin them to.
    pub can_withhold: bool,
    /// The installed version, if the table has no pin.
    unpinned: Option<Summary>,
    table: PluginConfig,
    bytes: Vec<u8>,
}

impl Admin {
    pub fn plan_add(&self, name: &str, bytes: Vec<u8>, expected: Option<&Pin>) -> Result<AddPlan> {
        pin::check_digest(&disk::digest(&bytes), expected, "installed")?;
        let config = self.home.read_config()?;
        ensure!(
            plugin_table(&config, name).kind() == Kind::Wasm,
            "there is another plugin named {name}\nhint: choose a name with --name"
        );
        // Compiling a copy means that what is shown is what gets installed.
        let scratch = tempfile::tempdir()?;
        let copy = files::write_plugin(scratch.path(), name, &bytes)?;
        let loaded = self.load_file(&config, &copy, Load::Compile);
        let description = loaded.context("it does not load, so nothing was installed")?;

        let (new, table) = (pin::summary(&description), plugin_table(&config, name));
        let is_unpinned = self.is_unpinned(&table);
        let unpinned = match self.plugin_file(name)?.filter(|_| is_unpinned) {
            // Of a file that does not load, only the digest is known.
            Some(file) => Some(self.summary_of(&config, &file).unwrap_or(Summary {
                sha256: files::digest(&file)?,
                ..Summary::default()
            })),
            None => None,
        };
        let holder = match &unpinned {
            Some(old) => Holder::version(&old.sha256, unpinned.clone(), &new),
            None if is_unpinned => Some(Holder::Nobody),
            None => self.holder(name, &table, &new),
        };
        let takeover = holder.map(|holder| holder.loses_to(&new, &table));
        Ok(AddPlan {
            name: name.into(),
            needs_consent: takeover.is_some() && self.has_grants_or_data(name, &table),
            can_withhold: !is_unpinned || unpinned.is_some(),
            description,
            takeover,
            unpinned,
            table,
            bytes,
        })
    }
}

impl AddPlan {
    /// Returns the file. Without consent, the grants and `/data` stay with the earlier version,
    /// and it returns a warning too.
    pub fn apply(&self, admin: &Admin, has_consent: bool) -> Result<(PathBuf, Option<Finding>)> {
        let (name, summary) = (&self.name, pin::summary(&self.description));
        let is_withheld = self.needs_consent && !has_consent;
        ensure!(!is_withheld || self.can_withhold, "nothing was installed");
        // Grants without a pin mean that the operator chose to let any version have them.
        let is_any_version = admin.is_unpinned(&self.table) && self.table.has_grants();
        let pinned = match is_withheld {
            true => self.unpinned.as_ref(),
            false => (!is_any_version).then_some(&summary),
        };

        let (path, draft) = files::draft_plugin(&admin.home.plugins, name, &self.bytes)?;
        let mut edit = admin.home.edit_config()?;
        ensure!(
            edit.table(name) == self.table,
            "{name}'s settings were changed meanwhile; try again"
        );
        if let Some(pinned) = pinned {
            edit.pin(name, pinned)?;
        }
        edit.save_with(Some(draft))?;
        let text = "this version has none of the earlier one's grants or /data";
        let warning = Finding::warning(text).with_hint(Action::Pin(name.clone()));
        Ok((path, is_withheld.then_some(warning)))
    }
}

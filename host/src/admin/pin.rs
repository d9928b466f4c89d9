//! What changes when a plugin's grants and `/data` pass to another version of it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::status::parsed;
use super::{Admin, Description, Load};
use crate::home::config::edit::Grant;
use crate::home::records::pins::{Offer, Summary};
use crate::policy::{Config, Pin, PluginConfig};
use crate::schema::{Role, Schema};

/// A version would get the grants and `/data` that are another's now.
pub struct Takeover {
    /// Of the version that would get them.
    pub digest: String,
    pub from: Holder,
    pub grants: Vec<Grant>,
}

pub enum Holder {
    Version {
        digest: String,
        /// If false, `changes` lists all that the new version has.
        is_on_record: bool,
        changes: Vec<String>,
    },
    /// A plugin of the same name in the home's own folder.
    Namesake,
    /// They are not pinned, and no file has the name.
    Nobody,
}

impl Holder {
    /// The version with `digest`, unless that is `new`. `old` describes it, if it is on record.
    pub(super) fn version(digest: &str, mut old: Option<Summary>, new: &Summary) -> Option<Self> {
        (digest != new.sha256).then(|| {
            old.iter_mut().for_each(normalise_schemas);
            Self::Version {
                digest: digest.into(),
                is_on_record: old.is_some(),
                changes: new.changes_since(old.as_ref()),
            }
        })
    }

    pub(super) fn loses_to(self, new: &Summary, table: &PluginConfig) -> Takeover {
        Takeover {
            digest: new.sha256.clone(),
            from: self,
            grants: Grant::all_of(table),
        }
    }
}

impl Admin {
    /// Who would lose the grants and `/data` if they were pinned to `new`.
    pub(super) fn holder(&self, name: &str, table: &PluginConfig, new: &Summary) -> Option<Holder> {
        if let Some(Pin(old)) = &table.sha256 {
            return Holder::version(old, self.home.pinned_summary(name, old), new);
        }
        let is_namesake = self.home.has_foreign_plugins() && self.has_grants_or_data(name, table);
        is_namesake.then_some(Holder::Namesake)
    }

    /// Whether any file of the table's name gets its grants.
    pub(super) fn is_unpinned(&self, table: &PluginConfig) -> bool {
        table.sha256.is_none() && !self.home.has_foreign_plugins()
    }

    /// Whether a file that became the plugin `name` would get anything that a pin protects.
    pub(super) fn has_grants_or_data(&self, name: &str, table: &PluginConfig) -> bool {
        table.has_grants() || !table.schemes.is_empty() || self.home.data_folder(name).exists()
    }

    pub(super) fn summary_of(&self, config: &Config, file: &Path) -> Result<Summary> {
        let loaded = self.load_file(config, file, Load::Describe);
        let description = loaded.with_context(|| format!("{} does not load", file.display()))?;
        Ok(summary(&description))
    }
}

/// Fails if the operator named another digest. `undone` is what the command would have done.
pub(super) fn check_digest(digest: &str, expected: Option<&Pin>, undone: &str) -> Result<()> {
    if let Some(Pin(other)) = expected.filter(|pin| pin.0 != digest) {
        bail!("the file's digest is {digest}, not {other}; nothing was {undone}");
    }
    Ok(())
}

pub(super) fn summary(plugin: &Description) -> Summary {
    let mut offers = BTreeMap::new();
    let mut add =
        |kind: &str, name: &str, description: &Option<String>, parts: &[(&str, Value)]| {
            let parts = parts.iter().map(|(key, it)| (key.to_string(), it.clone()));
            let (description, parts) = (description.clone(), parts.collect());
            offers.insert(format!("{kind} {name}"), Offer { description, parts });
        };
    for tool in &plugin.tools {
        let parts = [
            ("title", json!(tool.title)),
            ("arguments", parsed(Some(&tool.input_schema))),
            ("result", parsed(tool.output_schema.as_deref())),
            ("annotations", tool.annotations.hints().into()),
            ("extras", parsed(tool.extra.as_deref())),
        ];
        add("tool", &tool.name, &tool.description, &parts);
    }
    for prompt in &plugin.prompts {
        let arguments = prompt.arguments.iter();
        let arguments = arguments.map(|one| json!([one.name, one.description, one.required]));
        let parts = [("arguments", arguments.collect())];
        add("prompt", &prompt.name, &prompt.description, &parts);
    }
    for one in &plugin.resources.templates {
        add("resources", &one.uri_template, &one.description, &[]);
    }
    for scheme in &plugin.resources.schemes {
        add("scheme", scheme, &None, &[]);
    }
    Summary {
        sha256: plugin.digest.clone(),
        version: plugin.manifest.version.clone(),
        description: plugin.manifest.description.clone(),
        offers,
        needs: plugin.manifest.needs.clone(),
    }
}

/// A pin's record may be from a release that listed schemas differently, which is no change.
fn normalise_schemas(summary: &mut Summary) {
    for offer in summary.offers.values_mut() {
        for (part, role) in [("arguments", Role::Input), ("result", Role::Output)] {
            if let Some(schema) = offer.parts.get_mut(part)
                && let Ok((_, listed)) = Schema::prepare(&schema.to_string(), role)
            {
                *schema = parsed(Some(&listed));
            }
        }
    }
}

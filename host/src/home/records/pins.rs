//! Remembers what a pinned version offered, to show what another version changes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::home::{Home, disk};
use crate::policy::Need;

/// All that one version of a plugin says about itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub sha256: String,
    pub version: Option<String>,
    pub description: Option<String>,
    /// By kind and name, such as `tool add`.
    pub offers: BTreeMap<String, Offer>,
    pub needs: Vec<Need>,
}

/// A tool, prompt, resource template or URI scheme.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    pub description: Option<String>,
    /// Its other parts, such as `arguments`.
    pub parts: BTreeMap<String, Value>,
}

impl Summary {
    /// One line for each difference, starting with `+`, `-` or `~`, or indented below such a line.
    /// With no `old`, each offer and need counts as new.
    pub fn changes_since(&self, old: Option<&Self>) -> Vec<String> {
        let (mut lines, empty) = (Vec::new(), Self::default());
        let (heading, old) = (old.unwrap_or(self), old.unwrap_or(&empty));
        let or_none = |text: &Option<String>| text.clone().unwrap_or_else(|| "(none)".into());
        if self.version != heading.version {
            let (was, now) = (or_none(&heading.version), or_none(&self.version));
            lines.push(format!("~ version {was} -> {now}"));
        }
        let (was, now) = (or_none(&heading.description), or_none(&self.description));
        lines.extend(difference("description", &was, &now));
        for (name, new) in &self.offers {
            let now = or_none(&new.description);
            let Some(old) = old.offers.get(name) else {
                lines.push(format!("+ {name}: {now}"));
                continue;
            };
            let was = or_none(&old.description);
            lines.extend(difference(&format!("{name}: description"), &was, &now));
            for part in BTreeSet::from_iter(old.parts.keys().chain(new.parts.keys())) {
                let [was, now] = [old, new].map(|one| json!(one.parts.get(part)).to_string());
                lines.extend(difference(&format!("{name}: {part}"), &was, &now));
            }
        }
        for name in old.offers.keys() {
            lines.extend((!self.offers.contains_key(name)).then(|| format!("- {name}")));
        }
        for (mark, ours, theirs) in [('+', self, old), ('-', old, self)] {
            let theirs: BTreeSet<String> = theirs.needs.iter().map(Need::to_string).collect();
            let only_ours = (ours.needs.iter()).filter(|need| !theirs.contains(&need.to_string()));
            lines.extend(only_ours.map(|need| format!("{mark} needs {need}: {}", need.reason)));
        }
        lines
    }
}

fn difference(what: &str, was: &str, now: &str) -> Vec<String> {
    let values = [format!("    was: {was}"), format!("    now: {now}")];
    let lines = std::iter::once(format!("~ {what}")).chain(values);
    lines.filter(|_| was != now).collect()
}

impl Home {
    pub fn summary_file(&self, plugin: &str) -> PathBuf {
        self.root.join("pins").join(format!("{plugin}.json"))
    }

    /// None if this version was pinned by hand or by `build`.
    pub fn pinned_summary(&self, plugin: &str, digest: &str) -> Option<Summary> {
        let summary: Summary =
            serde_json::from_slice(&std::fs::read(self.summary_file(plugin)).ok()?).ok()?;
        (summary.sha256 == digest).then_some(summary)
    }

    pub fn remember_pinned(&self, plugin: &str, summary: &Summary) -> Result<()> {
        let file = self.summary_file(plugin);
        disk::replace(&file, &serde_json::to_vec(summary)?)
            .with_context(disk::cannot("write", &file))
    }
}

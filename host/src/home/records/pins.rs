//! Remembers what a pinned version offered, to show what another version changes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::home::{Home, disk};
use crate::policy::Need;

/// What a model or an operator is told by one version of a plugin.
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

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    pub description: Option<String>,
    /// Its other parts, such as `arguments`.
    pub parts: BTreeMap<String, Value>,
}

impl Summary {
    /// One line for each difference, starting with `+`, `-` or `~`, or indented below such a line.
    pub fn changes_since(&self, old: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        let or_none = |text: &Option<String>| text.clone().unwrap_or_else(|| "(none)".into());
        let rewording = |what: &str, was: String, now: String| {
            let lines = [
                format!("~ {what}"),
                format!("    was: {was}"),
                format!("    now: {now}"),
            ];
            lines.into_iter().take(if was == now { 0 } else { 3 })
        };
        if self.version != old.version {
            lines.push(format!(
                "~ version {} -> {}",
                or_none(&old.version),
                or_none(&self.version)
            ));
        }
        lines.extend(rewording(
            "description",
            or_none(&old.description),
            or_none(&self.description),
        ));
        for (name, now) in &self.offers {
            let Some(was) = old.offers.get(name) else {
                lines.push(format!("+ {name}: {}", or_none(&now.description)));
                continue;
            };
            let what = format!("{name}: description");
            lines.extend(rewording(
                &what,
                or_none(&was.description),
                or_none(&now.description),
            ));
            for part in was
                .parts
                .keys()
                .chain(now.parts.keys())
                .collect::<BTreeSet<_>>()
            {
                let text =
                    |offer: &Offer| offer.parts.get(part).unwrap_or(&Value::Null).to_string();
                lines.extend(rewording(&format!("{name}: {part}"), text(was), text(now)));
            }
        }
        let gone = old
            .offers
            .keys()
            .filter(|name| !self.offers.contains_key(*name));
        lines.extend(gone.map(|name| format!("- {name}")));
        for (mark, ours, theirs) in [
            ('+', &self.needs, &old.needs),
            ('-', &old.needs, &self.needs),
        ] {
            let theirs: BTreeSet<String> = theirs.iter().map(Need::to_string).collect();
            let differing = ours
                .iter()
                .filter(|need| !theirs.contains(&need.to_string()));
            lines.extend(differing.map(|need| format!("{mark} needs {need}: {}", need.reason)));
        }
        lines
    }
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
            .with_context(|| format!("cannot write {}", file.display()))
    }
}

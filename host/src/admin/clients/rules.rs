//! Settings outside a server's entry that switch it off or restrict its tools.
//!
//! They go by the server's name, so they would stop applying once it is behind toolcrib.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{Client, SERVER_NAME, file};
use crate::home::{self, disk};

const CLAUDE_MANAGED: [&str; 3] = [
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
    r"C:\Program Files\ClaudeCode\managed-settings.json",
];

pub struct Rules {
    client: Client,
    /// Each object that may hold a rule, and its file.
    places: Vec<(PathBuf, Value)>,
}

impl Rules {
    /// For the servers in `listing`, which is a project's file if `project` is given.
    pub fn read(client: Client, listing: &Path, project: Option<&Path>) -> Result<Self> {
        let mut rules = Self {
            client,
            places: Vec::new(),
        };
        let own = client.config_file()?;
        let beside = |name: &str| own.with_file_name(name);
        match client {
            Client::ClaudeCode => {
                let mut whole = rules.parse(&own)?;
                let known = whole.get_mut("projects").and_then(Value::as_object_mut);
                let mut projects = Vec::from_iter(project.map(PathBuf::from));
                for (folder, settings) in known.map(std::mem::take).unwrap_or_default() {
                    if project.is_none_or(|project| project == Path::new(&folder)) {
                        rules.places.push((own.clone(), settings));
                        projects.push(folder.into());
                    }
                }
                rules.places.push((own.clone(), whole));
                projects.extend(home::user_folder());
                for folder in projects {
                    rules.add(folder.join(".claude").join("settings.json"))?;
                    rules.add(folder.join(".claude").join("settings.local.json"))?;
                }
                if std::env::var_os("CLAUDE_CONFIG_DIR").is_some() {
                    rules.add(beside("settings.json"))?;
                }
                let managed = CLAUDE_MANAGED.map(PathBuf::from).into_iter();
                (managed.filter(|file| file.is_absolute())).try_for_each(|file| rules.add(file))?;
            }
            Client::Gemini => {
                rules.add(listing.into())?;
                rules.add(own.clone())?;
                rules.add(beside("mcp-server-enablement.json"))?;
                for folder in [beside("policies"), listing.with_file_name("policies")] {
                    for entry in disk::found(folder.read_dir())?.into_iter().flatten() {
                        let file = entry?.path();
                        if file.extension().is_some_and(|end| end == "toml") {
                            rules.add(file)?;
                        }
                    }
                }
            }
            _ => {}
        }
        Ok(rules)
    }

    fn parse(&self, file: &Path) -> Result<Value> {
        if !file.exists() {
            return Ok(Value::Null);
        }
        let is_toml = file.extension().is_some_and(|end| end == "toml");
        let parsed = || file::parse(&file::read(file)?, is_toml);
        parsed().with_context(|| format!("cannot read the rules in {}", file.display()))
    }

    fn add(&mut self, file: PathBuf) -> Result<()> {
        let rules = self.parse(&file)?;
        self.places.push((file, rules));
        Ok(())
    }

    /// Fails, with the reason, if the server `name` must stay where these rules reach it.
    pub fn check(&self, name: &str) -> Result<()> {
        for (file, rules) in &self.places {
            let file = file.display();
            let lists = |list: &Value, name: &str| {
                any_text(list, &|text| text.trim().eq_ignore_ascii_case(name))
            };
            let (is_off, has_rule);
            if self.client == Client::ClaudeCode {
                is_off = lists(&rules["disabledMcpServers"], name)
                    || lists(&rules["disabledMcpjsonServers"], name);
                let is_odd = |c: char| !c.is_ascii_alphanumeric() && c != '-';
                let start = format!("mcp__{}", name.replace(is_odd, "_"));
                let names_it = |text: &str| {
                    let mut after = text.split(&start).skip(1);
                    after.any(|rest| {
                        rest.starts_with("__") || !rest.starts_with(char::is_alphanumeric)
                    })
                };
                let permissions = &rules["permissions"];
                has_rule = [&permissions["deny"], &permissions["ask"], &rules["hooks"]]
                    .iter()
                    .any(|rules| any_text(rules, &names_it));
                let is_managed = ["allowedMcpServers", "deniedMcpServers"].map(|key| &rules[key]);
                ensure!(
                    is_managed.iter().all(|list| list.is_null()),
                    "{file} decides which servers may run"
                );
            } else {
                let allowed = &rules["mcp"]["allowed"];
                let is_barred = |name| {
                    lists(&rules["mcp"]["excluded"], name)
                        || (allowed.is_array() && !lists(allowed, name))
                        || rules[name.trim().to_lowercase()]["enabled"] == false
                };
                is_off = is_barred(name);
                ensure!(
                    is_off || !is_barred(SERVER_NAME),
                    "{file} does not let {SERVER_NAME} run"
                );
                let names_it = |text: &str| {
                    text == name
                        || text.starts_with(&format!("mcp_{name}_"))
                        || text.starts_with(&format!("{name}__"))
                };
                let policies = rules["rule"].as_array().into_iter().flatten();
                has_rule = (policies.filter(|rule| rule["decision"] != "allow"))
                    .chain([&rules["tools"]["exclude"]])
                    .any(|rules| any_text(rules, &names_it));
            }
            if is_off {
                bail!("it is switched off in {file}");
            }
            ensure!(
                !has_rule,
                "{file} has a rule for its tools, which would no longer match their names"
            );
        }
        Ok(())
    }
}

fn any_text(value: &Value, is_it: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => is_it(text),
        Value::Array(items) => items.iter().any(|item| any_text(item, is_it)),
        Value::Object(members) => members.values().any(|item| any_text(item, is_it)),
        _ => false,
    }
}

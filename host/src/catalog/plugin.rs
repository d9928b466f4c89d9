//! One plugin as it is served: its runner, and what it lists under which names.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Contents, Kind, Listed, Object, descriptors, wit};
use crate::policy::{Confirm, Settings, names};
use crate::providers::wasm::{Program, Runner};
use crate::schema::Turns;

pub struct Plugin {
    pub runner: Arc<Runner>,
    pub checks: Turns,
    pub large_results: tokio::sync::Mutex<()>,
    pub tools: Vec<Item>,
    pub prompts: Vec<Item>,
    pub templates: Vec<Item>,
    /// The names that hidden tools would be listed under.
    pub hidden: Vec<String>,
    /// What has no name that clients would take.
    pub misnamed: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Item {
    pub listed: Arc<Listed>,
    /// Its place in the plugin's contents.
    pub index: usize,
}

impl Plugin {
    /// The error is why the plugin must not be served. What `earlier` listed alike keeps its `Arc`.
    pub fn new(runner: Runner, earlier: Option<&Arc<Plugin>>) -> Result<Self, String> {
        let (contents, settings) = (&runner.program().contents, runner.settings());
        check_named_tools(contents, settings)?;
        let earlier_items = earlier
            .iter()
            .flat_map(|p| p.tools.iter().chain(&p.prompts).chain(&p.templates));
        let earlier: HashMap<_, _> = earlier_items
            .map(|item| (&item.listed.name, &item.listed))
            .collect();
        let item = |index, name: String, descriptor: Object| {
            let listed = Listed {
                plugin: settings.name.clone(),
                name,
                descriptor,
            };
            let same = earlier
                .get(&listed.name)
                .filter(|earlier| ****earlier == listed);
            Item {
                listed: same.map_or_else(|| Arc::new(listed), |same| Arc::clone(same)),
                index,
            }
        };

        let (mut tools, mut prompts, mut misnamed) = (Vec::new(), Vec::new(), Vec::new());
        let mut hidden = Vec::new();
        for (index, tool) in contents.tools.iter().enumerate() {
            match tool_name(contents, settings, &tool.name) {
                Ok(name) if is_among(&settings.hide, &tool.name, &name) => hidden.push(name),
                Ok(name) => {
                    let descriptor =
                        descriptors::tool(&name, tool, description(contents, settings, tool));
                    tools.push(item(index, name, descriptor));
                }
                Err(reason) => misnamed.push((tool.name.clone(), reason)),
            }
        }
        for (index, prompt) in contents.prompts.iter().enumerate() {
            match names::listed_name(&settings.prefix, &prompt.name) {
                Ok(name) => prompts.push(item(
                    index,
                    name.clone(),
                    descriptors::prompt(&name, prompt),
                )),
                Err(reason) => misnamed.push((prompt.name.clone(), reason)),
            }
        }
        let templates = contents.resources.templates.iter().enumerate();
        let templates = templates
            .map(|(index, template)| {
                item(
                    index,
                    template.uri_template.clone(),
                    descriptors::template(template),
                )
            })
            .collect();
        Ok(Self {
            runner: Arc::new(runner),
            checks: Turns::default(),
            large_results: Default::default(),
            tools,
            prompts,
            templates,
            hidden,
            misnamed,
        })
    }

    pub fn is(&self, program: &Arc<Program>, settings: &Settings) -> bool {
        Arc::ptr_eq(self.runner.program(), program) && self.settings() == settings
    }

    pub fn contents(&self) -> &Contents {
        &self.runner.program().contents
    }

    pub fn settings(&self) -> &Settings {
        self.runner.settings()
    }

    pub fn needs_approval(&self, tool: &wit::Tool, listed_name: &str) -> bool {
        let settings = self.settings();
        match &settings.confirm {
            Confirm::Never => false,
            Confirm::Always => true,
            // Only files are held to a tool's word; a request can change anything.
            Confirm::Writes => {
                tool.annotations.read_only != Some(true) || !settings.grants.net.is_empty()
            }
            Confirm::Tools(names) => is_among(names, &tool.name, listed_name),
        }
    }
}

/// A command's one tool is named as the plugin.
pub fn tool_name(contents: &Contents, settings: &Settings, own: &str) -> Result<String, String> {
    let name = match (contents.kind, settings.prefix.as_str()) {
        (Kind::Command, "") => names::listed_name("", &settings.name),
        (Kind::Command, prefix) => names::listed_name("", prefix),
        (_, prefix) => names::listed_name(prefix, own),
    }?;
    if name.starts_with("toolcrib_") {
        return Err("names that start with `toolcrib_` are reserved".into());
    }
    Ok(name)
}

/// The operator's description stands in where a tool has none of its own, as a command never has.
fn description(contents: &Contents, settings: &Settings, tool: &wit::Tool) -> Option<String> {
    let (own, operators) = (tool.description.as_ref(), settings.description.as_ref());
    if contents.kind == Kind::Command {
        operators.or(own)
    } else {
        own.or(operators)
    }
    .cloned()
}

fn is_among(names: &[String], own: &str, listed: &str) -> bool {
    names.iter().any(|name| name == own || name == listed)
}

/// A mistyped name in `hide` or `confirm` would leave a tool open.
fn check_named_tools(contents: &Contents, settings: &Settings) -> Result<(), String> {
    let confirmed = if let Confirm::Tools(names) = &settings.confirm {
        &names[..]
    } else {
        &[]
    };
    let own_names = || {
        let left_out = contents.left_out.iter().map(|(name, _)| name.as_str());
        contents
            .tools
            .iter()
            .map(|tool| tool.name.as_str())
            .chain(left_out)
    };
    for (key, names) in [("hide", &settings.hide[..]), ("confirm", confirmed)] {
        for name in names {
            let is_meant =
                |own| own == name || tool_name(contents, settings, own).as_ref() == Ok(name);
            if !own_names().any(is_meant) {
                let hint = names::nearest(name, own_names())
                    .map(|near| format!("\nhint: did you mean `{near}`?"));
                return Err(format!(
                    "`{key}` names `{name}`, which is not one of its tools{}",
                    hint.unwrap_or_default()
                ));
            }
        }
    }
    Ok(())
}

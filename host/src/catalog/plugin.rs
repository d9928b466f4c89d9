//! One plugin as it is served: its runner, and what it lists under which names.

use std::collections::HashMap;
use std::sync::Arc;

use super::descriptors;
use super::queue::Queue;
use crate::model::{self, Description, Listed, Object};
use crate::policy::{Confirm, Settings, names};
use crate::providers::{PluginContext, Provider, Runner};
use crate::schema::Turns;

pub struct Plugin {
    pub provider: Arc<dyn Provider>,
    pub context: Arc<PluginContext>,
    pub runner: Box<dyn Runner>,
    pub queue: Queue,
    pub schema_checks: Turns,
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
    /// Its position in the plugin's description.
    pub index: usize,
}

impl Plugin {
    /// The error is why the plugin must not be served. What `earlier` listed alike keeps its `Arc`.
    pub fn new(
        provider: &Arc<dyn Provider>,
        context: Arc<PluginContext>,
        earlier: Option<&Arc<Plugin>>,
    ) -> Result<Self, String> {
        let (description, settings) = (provider.description(), &context.settings);
        check_named_tools(description, settings)?;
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
        for (index, tool) in description.tools.iter().enumerate() {
            match tool_name(description, settings, &tool.name) {
                Ok(name) if is_among(&settings.hide, &tool.name, &name) => hidden.push(name),
                Ok(name) => {
                    let descriptor = descriptors::tool(
                        &name,
                        tool,
                        tool_description(description, settings, tool),
                    );
                    tools.push(item(index, name, descriptor));
                }
                Err(reason) => misnamed.push((tool.name.clone(), reason)),
            }
        }
        for (index, prompt) in description.prompts.iter().enumerate() {
            match names::listed_name(&settings.prefix, &prompt.name) {
                Ok(name) => prompts.push(item(
                    index,
                    name.clone(),
                    descriptors::prompt(&name, prompt),
                )),
                Err(reason) => misnamed.push((prompt.name.clone(), reason)),
            }
        }
        let templates = description.resources.templates.iter().enumerate();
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
            provider: provider.clone(),
            runner: provider.clone().runner(&context),
            queue: Queue::new(&context),
            context,
            schema_checks: Turns::default(),
            large_results: Default::default(),
            tools,
            prompts,
            templates,
            hidden,
            misnamed,
        })
    }

    pub fn description(&self) -> &Arc<Description> {
        self.provider.description()
    }

    pub fn settings(&self) -> &Settings {
        &self.context.settings
    }

    pub fn needs_approval(&self, tool: &model::Tool, listed_name: &str) -> bool {
        let settings = self.settings();
        match &settings.confirm {
            Confirm::Never => false,
            Confirm::Always => true,
            // Only files are held to a tool's word; a request can change anything.
            Confirm::Writes => {
                let is_held =
                    self.description().enforced.read_only && settings.grants.net.is_empty();
                !(is_held && tool.annotations.read_only == Some(true))
            }
            Confirm::Tools(names) => is_among(names, &tool.name, listed_name),
        }
    }
}

/// A command's one tool is named as the plugin.
pub fn tool_name(
    description: &Description,
    settings: &Settings,
    own: &str,
) -> Result<String, String> {
    let name = match (description.is_single_tool, settings.prefix.as_str()) {
        (true, "") => names::listed_name("", &settings.name),
        (true, prefix) => names::listed_name("", prefix),
        (_, prefix) => names::listed_name(prefix, own),
    }?;
    if name.starts_with("toolcrib_") && settings.name != "toolcrib" {
        return Err("names that start with `toolcrib_` are reserved".into());
    }
    Ok(name)
}

/// The operator's description stands in where a tool has none of its own, as a command never has.
fn tool_description(
    description: &Description,
    settings: &Settings,
    tool: &model::Tool,
) -> Option<String> {
    let (own, operators) = (tool.description.as_ref(), settings.description.as_ref());
    if description.is_single_tool {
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
fn check_named_tools(description: &Description, settings: &Settings) -> Result<(), String> {
    let confirmed = if let Confirm::Tools(names) = &settings.confirm {
        &names[..]
    } else {
        &[]
    };
    let own_names = || {
        let left_out = description.left_out.iter().map(|(name, _)| name.as_str());
        description
            .tools
            .iter()
            .map(|tool| tool.name.as_str())
            .chain(left_out)
            .chain(description.other_tool_names.iter().map(String::as_str))
    };
    for (key, names) in [("hide", &settings.hide[..]), ("confirm", confirmed)] {
        for name in names {
            let is_meant =
                |own| own == name || tool_name(description, settings, own).as_ref() == Ok(name);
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

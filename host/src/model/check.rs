//! Sorts what a plugin says it offers into what can be served and what cannot.

use std::collections::{BTreeSet, HashSet};

use anyhow::ensure;
use serde_json::{Map, Value};

use super::{Description, Prompt, Signature, Template, Tool};
use crate::schema::{Role, Schema};

/// Of each of tools, prompts and templates.
const MOST_ITEMS: usize = 5000;

/// For everything together, once references in schemas are expanded.
const MOST_BYTES: usize = 32 << 20;

impl Description {
    /// Moves what cannot be served to `left_out`, and prepares the tools' schemas.
    pub fn checked(mut self) -> anyhow::Result<Self> {
        let (resources, left_out) = (&mut self.resources, &mut self.left_out);
        let counts = [
            self.tools.len(),
            self.prompts.len(),
            resources.templates.len(),
        ];
        ensure!(
            counts.iter().all(|count| *count <= MOST_ITEMS),
            "it lists more than {MOST_ITEMS} tools, prompts or templates"
        );
        let tools = keep_valid(self.tools, |it| &it.name, check_tool, left_out);
        (self.tools, self.signatures) = tools.into_iter().unzip();
        self.prompts = keep_valid(self.prompts, |it| &it.name, check_prompt, left_out);
        let templates = std::mem::take(&mut resources.templates);
        resources.templates =
            keep_valid(templates, |it| &it.uri_template, check_template, left_out);

        let of_templates = resources.templates.iter().map(scheme_of);
        let schemes = of_templates.chain(resources.schemes.iter().map(String::as_str));
        let schemes: BTreeSet<_> = schemes.map(str::to_ascii_lowercase).collect();
        let check = |scheme: String| check_scheme(&scheme).map(|()| scheme);
        resources.schemes = keep_valid(Vec::from_iter(schemes), |it| it, check, left_out);
        ensure!(
            serde_json::to_vec(&self)?.len() <= MOST_BYTES,
            "its descriptions and schemas take more than 32 MiB"
        );
        Ok(self)
    }
}

/// Keeps the items that pass `check`, and of two with one name the first.
fn keep_valid<T, U>(
    items: Vec<T>,
    name: impl Fn(&T) -> &String,
    check: impl Fn(T) -> Result<U, String>,
    left_out: &mut Vec<(String, String)>,
) -> Vec<U> {
    let mut seen = HashSet::new();
    let mut kept = Vec::new();
    for item in items {
        let name = name(&item).clone();
        let checked = if seen.insert(name.clone()) {
            check(item)
        } else {
            Err("its name is a duplicate".into())
        };
        match checked {
            Ok(item) => kept.push(item),
            Err(reason) => left_out.push((name, reason)),
        }
    }
    kept
}

/// Swaps a tool's schemas for ones that clients accept, and keeps exact ones to check against.
fn check_tool(mut tool: Tool) -> Result<(Tool, Signature), String> {
    check_extra(&tool.extra)?;
    let prepare = |text: &mut String, role, which: &str| {
        let (schema, listed) = Schema::prepare(text, role)
            .map_err(|reason| format!("its {which} schema is invalid: {reason}"))?;
        *text = listed;
        Ok::<_, String>(schema)
    };
    let input = prepare(&mut tool.input_schema, Role::Input, "input")?;
    let output = tool
        .output_schema
        .as_mut()
        .map(|text| prepare(text, Role::Output, "output"))
        .transpose()?;
    Ok((tool, Signature { input, output }))
}

fn check_prompt(prompt: Prompt) -> Result<Prompt, String> {
    let extras = prompt.arguments.iter().map(|argument| &argument.extra);
    [&prompt.extra]
        .into_iter()
        .chain(extras)
        .try_for_each(check_extra)?;
    Ok(prompt)
}

fn check_template(template: Template) -> Result<Template, String> {
    check_extra(&template.extra)?;
    check_scheme(scheme_of(&template))?;
    Ok(template)
}

fn scheme_of(template: &Template) -> &str {
    template.uri_template.split_once(':').unwrap_or_default().0
}

fn check_scheme(scheme: &str) -> Result<(), String> {
    let valid = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
    if valid {
        Ok(())
    } else {
        Err("it does not start with a valid URI scheme".into())
    }
}

fn check_extra(extra: &Option<String>) -> Result<(), String> {
    match extra
        .as_deref()
        .map(serde_json::from_str::<Map<String, Value>>)
    {
        Some(Err(error)) => Err(format!("its `extra` is not a JSON object: {error}")),
        _ => Ok(()),
    }
}

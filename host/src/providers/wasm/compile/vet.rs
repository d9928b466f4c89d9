//! Sorts what a plugin says it offers into what can be served and what cannot.

use std::collections::HashSet;

use anyhow::ensure;
use serde_json::{Map, Value};

use super::Binary;
use crate::providers::wasm::kinds::Described;
use crate::providers::wasm::wit::{Template, Tool};
use crate::providers::wasm::{Contents, Kind, Signature};
use crate::schema::{Role, Schema};

/// Of each of tools, prompts and templates.
const MOST_ITEMS: usize = 5000;

/// For everything together, once references in schemas are expanded.
const MOST_BYTES: usize = 32 << 20;

impl Contents {
    pub(super) fn blank(binary: &Binary, kind: Kind, imports: Vec<String>) -> Self {
        let Described {
            manifest,
            resources,
            ..
        } = Described::default();
        Self {
            digest: binary.digest.clone(),
            size: binary.bytes.len() as u64,
            kind,
            manifest,
            tools: Vec::new(),
            signatures: Vec::new(),
            prompts: Vec::new(),
            resources,
            imports,
            left_out: Vec::new(),
        }
    }
}

pub fn contents(blank: &Contents, described: Described) -> anyhow::Result<Contents> {
    let Described {
        manifest,
        tools,
        prompts,
        mut resources,
        mut left_out,
    } = described;
    let longest = tools
        .len()
        .max(prompts.len())
        .max(resources.templates.len());
    ensure!(
        longest <= MOST_ITEMS,
        "it lists more than {MOST_ITEMS} tools, prompts or templates"
    );

    let (tools, signatures) = sift(tools, |tool| &tool.name, signed, &mut left_out)
        .into_iter()
        .unzip();
    let prompts = sift(
        prompts,
        |prompt| &prompt.name,
        |prompt| {
            check_extra(&prompt.extra)?;
            prompt
                .arguments
                .iter()
                .try_for_each(|argument| check_extra(&argument.extra))?;
            Ok(prompt)
        },
        &mut left_out,
    );
    let templates = std::mem::take(&mut resources.templates);
    resources.templates = sift(
        templates,
        |template| &template.uri_template,
        addressed,
        &mut left_out,
    );
    let of_templates = resources
        .templates
        .iter()
        .filter_map(|t| t.uri_template.split_once(':'));
    let mut schemes: Vec<_> = of_templates
        .map(|(scheme, _)| scheme)
        .chain(resources.schemes.iter().map(String::as_str))
        .map(str::to_ascii_lowercase)
        .collect();
    schemes.sort();
    schemes.dedup();
    resources.schemes = sift(
        schemes,
        |scheme| scheme,
        |scheme| check_scheme(&scheme).map(|()| scheme),
        &mut left_out,
    );

    let contents = Contents {
        digest: blank.digest.clone(),
        size: blank.size,
        kind: blank.kind,
        imports: blank.imports.clone(),
        manifest,
        tools,
        signatures,
        prompts,
        resources,
        left_out,
    };
    let bytes = serde_json::to_vec(&contents)?.len();
    ensure!(
        bytes <= MOST_BYTES,
        "its descriptions and schemas take more than 32 MiB"
    );
    Ok(contents)
}

/// Keeps the items that pass `check`, and of two with one name the first.
fn sift<T, U>(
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
fn signed(mut tool: Tool) -> Result<(Tool, Signature), String> {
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

fn addressed(template: Template) -> Result<Template, String> {
    check_extra(&template.extra)?;
    check_scheme(
        template
            .uri_template
            .split_once(':')
            .map_or("", |(scheme, _)| scheme),
    )?;
    Ok(template)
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

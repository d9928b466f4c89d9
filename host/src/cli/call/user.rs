//! Progress and questions on the terminal.

use std::sync::atomic::{AtomicBool, Ordering};

use dialoguer::{Confirm, Input, MultiSelect, Select};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::arguments;
use super::output::members;
use crate::cli::term;
use crate::mcp::local::User;
use crate::model::Object;
use crate::policy::text::one_line;
use crate::schema::types_at;

const BAR_STEPS: f64 = 1000.0;

#[derive(Default)]
pub struct TerminalUser {
    /// It draws nothing unless stderr is a terminal.
    bar: Mutex<Option<ProgressBar>>,
    has_been_asked: AtomicBool,
}

impl TerminalUser {
    pub fn clear(&self) {
        if let Some(bar) = self.bar.lock().take() {
            bar.finish_and_clear();
        }
        // Ctrl-C in a menu leaves the cursor hidden.
        if self.has_been_asked.load(Ordering::Relaxed) {
            let _ = console::Term::stderr().show_cursor();
        }
    }
}

impl User for TerminalUser {
    fn can_answer(&self) -> bool {
        term::is_interactive()
    }

    fn answer(&self, elicitation: &Value) -> Value {
        self.clear();
        self.has_been_asked.store(true, Ordering::Relaxed);
        term::note(elicitation["message"].as_str().unwrap_or_default());
        match fill(elicitation) {
            Ok(Some(_)) if elicitation["mode"] == "url" => json!({ "action": "accept" }),
            Ok(Some(content)) => json!({ "action": "accept", "content": content }),
            Ok(None) => json!({ "action": "decline" }),
            Err(_) => json!({ "action": "cancel" }),
        }
    }

    fn progress(&self, progress: &Value) {
        let done = progress["progress"].as_f64().unwrap_or_default();
        let total = progress["total"].as_f64().filter(|&total| total > 0.0);
        let template = match total {
            Some(_) => "{bar:30} {percent:>3}% {wide_msg}",
            None => "{spinner} {prefix} {wide_msg}",
        };
        let mut bar = self.bar.lock();
        let bar = bar.get_or_insert_with(|| ProgressBar::new(BAR_STEPS as u64));
        bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        bar.set_position(total.map_or(0.0, |total| done / total * BAR_STEPS) as u64);
        bar.set_prefix(done.to_string());
        bar.set_message(one_line(progress["message"].as_str().unwrap_or_default()).into_owned());
    }
}

/// None if the person declines.
fn fill(elicitation: &Value) -> anyhow::Result<Option<Object>> {
    if let Some(url) = elicitation["url"].as_str() {
        term::note(format_args!("Open {}", one_line(url)));
        return Ok(term::confirm("Have you finished there?")?.then(Object::new));
    }
    let schema = &elicitation["requestedSchema"];
    let mut content = Object::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = members(&schema["required"])
            .iter()
            .any(|required| required == name);
        if let Some(value) = ask(name, field, is_required)? {
            content.insert(name.clone(), value);
        }
    }
    Ok(Some(content))
}

fn ask(name: &str, field: &Value, is_required: bool) -> anyhow::Result<Option<Value>> {
    let mut label = field["title"].as_str().unwrap_or(name).to_owned();
    if let Some(description) = field["description"].as_str() {
        label = format!("{label} ({description})");
    }
    let label = one_line(&label);
    let default = &field["default"];
    if field["type"] == "boolean" {
        let question = Confirm::new().with_prompt(label).default(*default == true);
        return Ok(Some(question.wait_for_newline(true).interact()?.into()));
    }

    let (values, titles): (Vec<_>, Vec<_>) = choices(field.get("items").unwrap_or(field)).unzip();
    if field["type"] == "array" {
        let ticked: Vec<_> = values
            .iter()
            .map(|value| members(default).contains(value))
            .collect();
        let picked = MultiSelect::new()
            .with_prompt(label)
            .items(&titles)
            .defaults(&ticked)
            .interact()?;
        return Ok(Some(
            picked
                .into_iter()
                .map(|index| values[index].clone())
                .collect(),
        ));
    }
    if !values.is_empty() {
        let first = values
            .iter()
            .position(|value| *value == default)
            .unwrap_or(0);
        let question = Select::new()
            .with_prompt(label)
            .items(&titles)
            .default(first);
        let picked = if is_required {
            Some(question.interact()?)
        } else {
            question.interact_opt()?
        };
        return Ok(picked.map(|index| values[index].clone()));
    }

    let validator = jsonschema::validator_for(field)?;
    let typed = |text: &str| {
        let json = arguments::json(text, types_at(field, &[]));
        json.parse::<Value>().unwrap_or_default()
    };
    let mut question = Input::new().with_prompt(label).allow_empty(!is_required);
    if !default.is_null() {
        let default = default
            .as_str()
            .map_or_else(|| default.to_string(), str::to_owned);
        question = question.default(one_line(&default).into_owned());
    }
    let check = |text: &String| match validator.validate(&typed(text)) {
        Err(error) if !text.is_empty() => Err(one_line(&error.to_string()).into_owned()),
        _ => Ok(()),
    };
    let text: String = question.validate_with(check).interact_text()?;
    Ok((!text.is_empty()).then(|| typed(&text)))
}

/// Each value that a field offers, with its title.
fn choices(field: &Value) -> impl Iterator<Item = (&Value, String)> {
    let plain = members(&field["enum"]).iter().enumerate();
    let plain = plain.map(|(index, value)| (value, &field["enumNames"][index]));
    let titled = members(&field["oneOf"])
        .iter()
        .chain(members(&field["anyOf"]));
    let titled = titled.map(|choice| (&choice["const"], &choice["title"]));
    plain.chain(titled).map(|(value, title)| {
        (
            value,
            one_line(title.as_str().or(value.as_str()).unwrap_or_default()).into_owned(),
        )
    })
}

//! Two tools of the host's own: one searches the catalog, and one calls what it found.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Native, NativeTool};
use crate::json::{Json, Kind};
use crate::model::{Annotations, Failure, Listed, Tool, ToolResult};
use crate::policy::{Caller, Limits, Settings};
use crate::providers::{Reply, Stop};

const PLUGIN: &str = "toolcrib";
pub const FIND_TOOLS: &str = "toolcrib_find_tools";
pub const CALL_TOOL: &str = "toolcrib_call_tool";

const DEFAULT_LIMIT: usize = 10;
const MAX_LIMIT: usize = 100;
/// Each word is looked for in every tool.
const MAX_QUERY_BYTES: usize = 1000;

pub fn settings() -> Settings {
    let limits = Limits {
        // Its results are descriptions, which have a limit of their own.
        output: u64::MAX,
        ..Limits::default()
    };
    Settings {
        name: PLUGIN.into(),
        prefix: PLUGIN.into(),
        limits,
        ..Settings::default()
    }
}

/// `tools_for` gives the tools that a caller may use.
pub fn provider<F>(
    tools_for: impl Fn(Arc<Caller>) -> F + Send + Sync + 'static,
) -> anyhow::Result<Arc<Native>>
where
    F: Future<Output = Vec<Arc<Listed>>> + Send + 'static,
{
    let find = NativeTool::new(find_tools(), move |arguments, call| {
        let tools = tools_for(call.caller);
        async move { search(&tools.await, &arguments) }
    });
    let call = NativeTool::new(
        call_tool(),
        |arguments, _| async move { forward(&arguments) },
    );
    Native::new(PLUGIN, [find, call])
}

fn find_tools() -> Tool {
    let description = format!(
        "Search the tools that are installed right now, including any that are not in your tool list. \
         Returns the name, description and input schema of the best matches. Run one with {CALL_TOOL}."
    );
    let schema = json!({
        "type": "object",
        "properties": {
            "query": { "type": ["string", "null"], "description": "Keywords for what the tool should do. Leave it out to list every tool." },
            "limit": { "type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT, "description": "How many tools to return." },
            "offset": { "type": "integer", "minimum": 0, "default": 0, "description": "How many matches to skip." },
        },
        "additionalProperties": false,
    });
    let mut tool = Tool::new("find_tools", Some(description), schema);
    tool.title = Some("Find tools".into());
    (tool.annotations.read_only, tool.annotations.open_world) = (Some(true), Some(false));
    tool
}

fn call_tool() -> Tool {
    let description =
        format!("Run a tool by name. Use {FIND_TOOLS} first to learn its name and input schema.");
    let schema = json!({
        "type": "object",
        "properties": {
            "name": { "type": "string", "description": "The tool's name." },
            "arguments": { "type": ["object", "null"], "additionalProperties": true, "description": "Arguments that fit the tool's input schema." },
        },
        "required": ["name"],
        "additionalProperties": false,
    });
    Tool {
        title: Some("Call a tool".into()),
        // One approval of this tool in the client covers everything behind it.
        annotations: Annotations {
            read_only: Some(false),
            destructive: Some(true),
            idempotent: Some(false),
            open_world: Some(true),
        },
        ..Tool::new("call_tool", Some(description), schema)
    }
}

fn invalid(fault: impl ToString) -> Stop {
    Failure::InvalidArguments(fault.to_string()).into()
}

fn forward(outer: &Json) -> Reply<ToolResult> {
    let name = outer.root().get("name").and_then(|name| name.as_str());
    let arguments = outer.root().get("arguments");
    let arguments = arguments.filter(|arguments| arguments.kind() == Kind::Object);
    let arguments = Json::parse(arguments.map_or("{}", |arguments| arguments.text()));
    Err(Stop::Forward {
        tool: name.unwrap_or_default().into_owned(),
        arguments: arguments.map_err(invalid)?.into(),
    })
}

#[derive(Deserialize)]
struct Search {
    query: Option<String>,
    limit: Option<usize>,
    offset: Option<usize>,
}

fn search(tools: &[Arc<Listed>], arguments: &Json) -> Reply<ToolResult> {
    let search: Search = serde_json::from_str(arguments.text()).map_err(invalid)?;
    let query = search.query.unwrap_or_default().to_lowercase();
    if query.len() > MAX_QUERY_BYTES {
        return Err(invalid(format!(
            "`query` is longer than {MAX_QUERY_BYTES} bytes"
        )));
    }
    let ranked = rank(tools, &query);
    let shown = ranked.iter().skip(search.offset.unwrap_or(0));
    let shown = shown.take(search.limit.unwrap_or(DEFAULT_LIMIT));
    let shown: Vec<_> = shown.map(|tool| &tool.descriptor).collect();
    let found = json!({ "tools": shown, "matches": ranked.len(), "installed": tools.len() });
    Ok(ToolResult {
        structured: Some(found.to_string()),
        ..ToolResult::default()
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// Whether `text` has the word, or one that differs in its ending, as "files" does from "file".
fn mentions(text: &str, wanted: &str) -> bool {
    // Scripts without spaces have no word boundaries to go by.
    if !wanted.is_ascii() {
        return text.contains(wanted);
    }
    words(text).any(|word| {
        word == wanted
            || wanted.len() >= 3 && word.starts_with(wanted)
            || word.len() >= 4 && wanted.starts_with(word)
    })
}

/// The tools that match any word, best first. A word counts more in a name, and the rarer it is.
fn rank<'a>(tools: &'a [Arc<Listed>], query: &str) -> Vec<&'a Listed> {
    let texts = tools.iter().map(|tool| {
        let field = |key| {
            tool.descriptor
                .get(key)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let name = format!("{} {} {}", tool.name, tool.plugin, field("title"));
        (name.to_lowercase(), field("description").to_lowercase())
    });
    let texts: Vec<_> = texts.collect();
    let mut scores = vec![usize::from(words(query).next().is_none()); tools.len()];
    for word in words(query) {
        let weights = texts.iter().map(|(name, description)| {
            2 * usize::from(mentions(name, word)) + usize::from(mentions(description, word))
        });
        let weights: Vec<_> = weights.collect();
        let hits = weights.iter().filter(|&&weight| weight > 0).count();
        let rarity = (2 * tools.len() / hits.max(1)).max(2).ilog2() as usize;
        for (score, weight) in scores.iter_mut().zip(weights) {
            *score += weight * rarity;
        }
    }
    let mut ranked: Vec<_> = tools
        .iter()
        .zip(scores)
        .filter(|&(_, score)| score > 0)
        .collect();
    ranked.sort_by_key(|&(tool, score)| {
        (
            !tool.name.eq_ignore_ascii_case(query.trim()),
            Reverse(score),
        )
    });
    ranked.into_iter().map(|(tool, _)| &**tool).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(query: &str) -> Vec<String> {
        let tools = [
            ("calc_convert", "Convert a quantity to another unit."),
            ("files_read", "Read a file."),
            ("files_read_many", "Read many files. Reads them in order."),
            ("time_convert", "Convert a time between zones. 时区转换"),
        ];
        let tools = tools.map(|(name, description)| {
            let descriptor = [("description".to_owned(), description.into())]
                .into_iter()
                .collect();
            Arc::new(Listed {
                plugin: "p".into(),
                name: name.into(),
                descriptor,
            })
        });
        rank(&tools, query)
            .iter()
            .map(|tool| tool.name.clone())
            .collect()
    }

    #[test]
    fn the_best_match_comes_first() {
        assert_eq!(found("convert a time zone")[0], "time_convert");
        assert_eq!(found("units"), ["calc_convert"]);
        assert_eq!(found("files_read")[0], "files_read");
        assert_eq!(found("时区"), ["time_convert"]);
    }

    #[test]
    fn no_words_match_everything_and_strange_ones_nothing() {
        assert_eq!(found("").len(), 4);
        assert!(found("weather").is_empty());
    }
}

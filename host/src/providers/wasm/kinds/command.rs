//! A WASI command: one tool that takes `args` and `stdin` and returns what the program prints.

use serde::Deserialize;
use serde_json::json;
use wasmtime::component::InstancePre;
use wasmtime_wasi::I32Exit;

use super::export::Export;
use super::{CallTool, Entered, Returned};
use crate::model::{Body, Content, Description, Failure, ResourceContents, Tool, ToolResult};
use crate::providers::wasm::instance::state::State;

pub struct Exports {
    run: Export<(), Result<(), ()>>,
}

#[derive(Deserialize)]
struct Arguments {
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    stdin: String,
}

pub fn describe(described: &mut Description) {
    let schema = json!({
        "type": "object",
        "properties": {
            "args": {
                "type": "array",
                "items": { "type": "string" },
                "description": "The arguments after the program's name. No shell reads them.",
            },
            "stdin": { "type": "string", "description": "Text for the program's standard input." },
        },
        "additionalProperties": false,
    });
    let description = "Runs this command-line program and returns what it prints.";
    (described.kind, described.is_single_tool) = ("command".into(), true);
    described
        .tools
        .push(Tool::new("run", Some(description.into()), schema));
}

impl Exports {
    pub fn find(pre: &InstancePre<State>) -> anyhow::Result<Option<Self>> {
        Ok(Export::find(pre, "wasi:cli/run@0.2.0", "run")?.map(|run| Self { run }))
    }

    pub async fn call(&self, mut guest: Entered<'_>, job: CallTool) -> Returned<ToolResult> {
        let Arguments { args, stdin } = serde_json::from_str(&job.arguments)?;
        if let Some(position) = args.iter().position(|argument| argument.contains('\0')) {
            // The program would see the argument end there.
            let reason = format!("`args[{position}]` holds a NUL character");
            return Ok(Err(Failure::InvalidArguments(reason)));
        }
        let name = guest.store.data().plugin.settings.name.clone();
        let arguments: Vec<_> = [&name]
            .into_iter()
            .chain(&args)
            .map(String::as_str)
            .collect();
        let prints = guest.store.data_mut().become_command(&arguments, stdin);

        let succeeded = match self.run.call(&mut guest, ()).await {
            Ok(status) => status.is_ok(),
            Err(error) => error.downcast::<I32Exit>()?.0 == 0,
        };

        let stdout = prints.take_stdout();
        let mut content = Vec::new();
        if succeeded || !stdout.is_empty() {
            content.push(printed(&name, stdout));
        }
        if !succeeded {
            // WASI 0.2 tells only success from failure, so there is no number to give.
            let stderr = prints.stderr_tail();
            let text = format!("{name} exited with a failure status.\n{stderr}");
            content.insert(0, Content::text(text.trim_end()));
        }
        Ok(Ok(ToolResult {
            content,
            structured: None,
            is_error: !succeeded,
            extra: None,
        }))
    }
}

/// Text where it is text, and the exact bytes where it is not.
fn printed(name: &str, stdout: Vec<u8>) -> Content {
    String::from_utf8(stdout)
        .map(Content::text)
        .unwrap_or_else(|not_text| {
            Content::Embedded(ResourceContents {
                uri: format!("toolcrib:{name}/stdout"),
                mime_type: Some("application/octet-stream".into()),
                body: Body::Binary(not_text.into_bytes()),
                extra: None,
            })
        })
}

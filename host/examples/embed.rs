//! Serves a home's plugins and one tool of its own, on stdio: `embed HOME TOOLCRIB_PROGRAM`.

use anyhow::Context;
use serde_json::json;
use toolcrib::catalog::{Catalog, Options};
use toolcrib::home::Home;
use toolcrib::mcp::{self, Server};
use toolcrib::model::{Tool, ToolResult};
use toolcrib::providers::Environment;
use toolcrib::providers::native::{Native, NativeTool};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut paths = std::env::args_os().skip(1).map(std::path::absolute);
    let mut path = || paths.next().context("usage: embed HOME TOOLCRIB_PROGRAM");
    let (home, helper) = (Home::at(path()??), path()??);
    // Plugins' connections use whichever TLS provider the program installs.
    #[expect(deprecated, reason = "it is the provider that toolcrib links")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let schema = json!({
        "type": "object",
        "properties": { "name": { "type": "string" } },
        "required": ["name"],
    });
    let tool = Tool::new("hello", Some("Greets someone.".into()), schema);
    let hello = NativeTool::new(tool, async |arguments, _| {
        let name = arguments.root().get("name").and_then(|name| name.as_str());
        let text = format!("Hello, {}!", name.unwrap_or_default());
        Ok(ToolResult::of_text(text, false))
    });

    let runtime = Some(tokio::runtime::Handle::current());
    let options = Options {
        environment: Environment { helper, runtime },
        sources: vec![Box::new(Native::new("greeter", [hello])?)],
        ..Options::default()
    };
    let catalog = Catalog::watch(home, options)?;
    mcp::stdio::serve(Server::new(catalog.clone())?).await?;
    catalog.shut_down().await;
    catalog.flush();
    Ok(())
}

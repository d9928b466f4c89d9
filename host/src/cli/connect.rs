//! `toolcrib connect`.

use std::path::PathBuf;

use url::Url;

use super::show;
use super::term::{self, outln, say};
use crate::admin::Admin;
use crate::admin::clients::Client;

#[derive(clap::Args)]
#[command(after_help = "\
Everything else in the client's file is kept, and a backup is left beside it.

Examples:
  toolcrib connect claude-desktop
  toolcrib connect cursor --find-tools
  toolcrib connect vscode --file .mcp.json
  toolcrib connect codex --url https://tools.example.com/mcp --token-env TOOLCRIB_TOKEN")]
pub struct Args {
    client: Client,
    /// Only show the entry
    #[arg(long)]
    print: bool,
    /// Add two tools that find and call the others, so that new plugins work without a restart
    #[arg(long)]
    find_tools: bool,
    /// The file to edit [default: the client's file for all your projects]
    #[arg(long)]
    file: Option<PathBuf>,
    /// Connect to the server at this URL, and start none
    #[arg(long, conflicts_with = "find_tools")]
    url: Option<Url>,
    /// The variable from which the client reads its token for that server
    #[arg(long, value_name = "NAME", requires = "url")]
    token_env: Option<String>,
}

pub fn run(args: Args, admin: &Admin) -> anyhow::Result<()> {
    let (client, variable) = (args.client, args.token_env.as_deref());
    let remote = args.url.as_ref().map(|url| (url, variable));
    let mut plan = admin.plan_connect(client, args.file.as_deref(), remote, args.print)?;
    if args.find_tools {
        plan.add_find_tools();
    } else if plan.lacks_find_tools() && !args.print {
        term::note(format!(
            "{client} sees a plugin that you add later only once it is restarted."
        ));
        let question = "Add two tools that find and call new plugins at once (--find-tools)?";
        if plan.old.is_some() || !term::is_interactive() {
            term::hint("--find-tools adds two tools that find and call new plugins at once");
        } else if term::confirm(question)? {
            plan.add_find_tools();
        }
    }

    if args.print {
        outln!("{}", client.with_entry(&plan.file, "", &plan.entry)?.trim());
    } else if plan.old.as_ref() == Some(&plan.entry) {
        say!("{client} is already connected, in {}", plan.file.display());
    } else {
        let backup = plan.apply()?;
        say!("Connected {client}, in {}", plan.file.display());
        if let Some(backup) = backup {
            say!("The earlier file is kept as {}", backup.display());
        }
        outln!("Restart {client} to use it.");
    }
    if let Some(name) = variable {
        term::note(format!(
            "{client} reads the token from {name}. Start it from a shell in which that is set."
        ));
    }
    let warnings = term::with_spinner("loading plugins", || plan.warnings(admin));
    show::warnings(admin, warnings);
    Ok(())
}

//! `toolcrib add`.

use anyhow::{Context, Error, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::term::{self, say};
use super::{mount, openapi, secret, show};
use crate::admin::add::AddPlan;
use crate::admin::mount::is_package;
use crate::admin::openapi::ApiRequest;
use crate::admin::{Action, Admin, Hint};
use crate::home::config::edit::Grant;
use crate::policy::text::one_line;
use crate::policy::{Need, Pin, Placement};

#[derive(clap::Args)]
#[command(after_help = "\
On a terminal, it asks before granting each thing that the plugin says it needs.

Examples:
  toolcrib add calc
  toolcrib add ./weather.wasm
  toolcrib add https://example.com/weather.wasm --sha256 DIGEST
  toolcrib add oci://registry.example.com/tools/weather:1.0
  toolcrib add --mcp https://mcp.example.com/mcp --name tracker
  toolcrib add npm:@modelcontextprotocol/server-filesystem --name fs -- ~/notes
  toolcrib add pypi:mcp-server-time
  toolcrib add --openapi billing.yaml --operations 'GET *' --operations createInvoice
  toolcrib add --name course --read server.jar -- java -jar server.jar")]
pub struct Args {
    /// A .wasm file, a bundled plugin's name, an https URL, an oci:// reference, npm:NAME[@VERSION]
    /// or pypi:NAME[@VERSION]
    #[arg(required_unless_present_any = ["words", "mcp", "openapi"])]
    source: Option<String>,
    /// Add the remote MCP server at this URL
    #[arg(long, value_name = "URL", conflicts_with_all = ["source", "sha256", "keep_grants", "mount", "openapi"])]
    mcp: Option<String>,
    /// The name to install it under [default: from SOURCE]
    #[arg(long, value_parser = show::plugin_name)]
    name: Option<String>,
    /// Refuse a file with any other digest
    #[arg(long, value_name = "DIGEST", value_parser = show::digest)]
    sha256: Option<Pin>,
    /// Ask nothing and grant nothing, not even the grants of an earlier version
    #[arg(long, short)]
    yes: bool,
    /// Let a new version take over the earlier one's grants and /data without asking
    #[arg(long)]
    keep_grants: bool,
    #[command(flatten)]
    mount: mount::Args,
    #[command(flatten)]
    api: openapi::Args,
}

pub fn run(args: Args, admin: &Admin) -> Result<()> {
    if let Some(source) = args.api.openapi {
        let request = ApiRequest {
            name: args.name,
            base_url: args.api.base_url,
            operations: args.api.operations,
            sha256: args.sha256,
            source,
        };
        let may_ask = !args.yes && term::is_interactive();
        return openapi::run(request, may_ask, args.keep_grants, admin);
    }
    if let Some(url) = &args.mcp {
        return super::remote::run(url, args.name.as_deref(), args.yes, admin);
    }
    let Some(source) = args.source.as_deref().filter(|source| !is_package(source)) else {
        ensure!(args.sha256.is_none(), "--sha256 is only for a .wasm file");
        let common = mount::Common {
            name: args.name.as_deref(),
            may_ask: !args.yes && term::is_interactive(),
            keep_grants: args.keep_grants,
        };
        return mount::run(args.source.as_deref(), &args.mount, common, admin);
    };
    ensure!(
        args.mount == mount::Args::default(),
        "arguments, grants and --allow-scripts go only with an npm: or pypi: package, or a command"
    );
    let style = ProgressStyle::with_template("downloading {wide_bar} {bytes}/{total_bytes}")?;
    let bar = ProgressBar::no_length().with_style(style);
    let fetched = admin.fetch(source, &|arrived, size| {
        bar.set_length(size.unwrap_or(arrived));
        bar.set_position(arrived);
    });
    bar.finish_and_clear();
    let (stem, bytes) = fetched?;
    let unnamed = |why| anyhow!("{why}\nhint: give it a name with --name");
    let name = match args.name {
        Some(name) => name,
        None => show::plugin_name(&stem).map_err(unnamed)?,
    };

    let plan = || admin.plan_add(&name, bytes, args.sha256.as_ref());
    let plan = term::with_spinner("compiling", plan)?;
    show::description(&name, &plan.description, show::first_sentence);
    if let Some(takeover) = &plan.takeover {
        show::takeover(&name, takeover);
    }
    let has_consent = args.keep_grants || ask_consent(admin, &plan, args.yes)?;
    let (path, withheld) = plan.apply(admin, has_consent)?;
    say!("{name}: installed as {}", path.display());
    match withheld {
        Some(warning) => show::warnings(admin, [warning]),
        None => offer_grants(admin, &name, &plan.description.manifest.needs, args.yes),
    }
    Ok(())
}

/// False if there is nothing to agree to, or the plugin is to go without the earlier grants.
fn ask_consent(admin: &Admin, plan: &AddPlan, yes: bool) -> Result<bool> {
    if !plan.needs_consent || (yes && plan.can_withhold) {
        return Ok(false);
    }
    let (name, digest) = (&plan.name, &plan.description.digest);
    let without = match plan.can_withhold {
        true => "add --yes".into(),
        false => Hint::Both("first run", Action::Remove(name.clone())),
    };
    ensure!(
        term::is_interactive() && !yes,
        "this version would take over {name}'s grants and /data, so nothing was installed\n\
         hint: if you trust it, add --keep-grants --sha256 {digest}\n\
         hint: to install it without them, {}",
        show::hint(admin, &without)
    );
    let question = "Install this version, with those grants and the plugin's /data?";
    ensure!(term::confirm(question)?, "nothing was installed");
    Ok(true)
}

/// Asks about each unmet need if it may, then shows the commands for those that remain.
fn offer_grants(admin: &Admin, name: &str, needs: &[Need], yes: bool) {
    let unmet = || admin.unmet_needs(name, needs);
    for need in needs.iter().filter(|_| !yes && term::is_interactive()) {
        if unmet().is_ok_and(|unmet| unmet.contains(need))
            && let Err(error) = ask_and_grant(admin, name, need)
        {
            term::error(&error);
        }
    }
    let command = |need| show::command(admin, &Action::Meet(name.into(), need));
    let commands: Vec<String> = match unmet() {
        Ok(unmet) => unmet.into_iter().filter_map(command).collect(),
        Err(error) => return term::warning(format!("{name} cannot be served yet: {error:#}")),
    };
    if !commands.is_empty() {
        term::note(format!(
            "{name} says that it needs more than it has been granted:"
        ));
        commands.iter().for_each(term::hint);
    }
}

fn ask_and_grant(admin: &Admin, plugin: &str, need: &Need) -> Result<()> {
    // The plugin's reason is on a line of its own, so that it cannot reword the question.
    let reason = show::first_sentence(Some(&one_line(&need.reason)));
    term::note(format!("{plugin} says: {reason}"));
    let input = |question: &str| -> Result<Option<String>> {
        let answer = term::ask(&format!("{} (empty for none):", one_line(question)))?;
        Ok(Some(answer).filter(|answer| !answer.is_empty()))
    };
    let kind = need.kind.as_str();
    let is_credential = matches!(kind, "credential" | "basic_auth");
    let answer = match (kind, &need.target) {
        ("env", Some(name)) => input(&format!("A value for {name}"))?,
        ("read" | "write", None) => input(&format!("A folder or file to {kind}"))?,
        ("net", None) => input("A host to reach")?,
        (_, None) if is_credential => input("An origin to send a secret to")?,
        ("env", None) => None,
        // This release knows no grant for it.
        _ if need.command(plugin, &admin.home.hints()).is_none() => None,
        (_, target) => {
            let question = format!("Grant {}?", one_line(&need.to_string()));
            term::confirm(&question)?.then(|| target.clone().unwrap_or_default())
        }
    };
    let grant = match answer {
        None => return Ok(()),
        Some(origin) if is_credential => ask_for_credential(admin, plugin, &origin, kind)?,
        Some(answer) => admin.grant_need(plugin, need, &answer)?,
    };
    say!("{plugin}: granted {grant}");
    Ok(())
}

fn ask_for_credential(admin: &Admin, plugin: &str, origin: &str, kind: &str) -> Result<Grant> {
    let origin = origin.parse().map_err(Error::msg)?;
    let question = "Is it a user:password pair, rather than a bearer token?";
    let placement = match kind == "basic_auth" || term::confirm(question)? {
        true => Placement::Basic,
        false => Placement::Bearer,
    };
    let plan = admin.plan_credential(plugin, Some(&origin), Some(placement))?;
    let plan = plan.context("the plugin is gone")?;
    plan.apply(admin, &secret::read_credential(&plan, "Token")?, false)?;
    Ok(Grant::Credential(plan.credential))
}

//! `toolcrib token`.

use super::show;
use super::term::{self, outln};
use crate::admin::Admin;
use crate::policy::auth::{Allow, Rate, TokenName};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  toolcrib token create laptop
  toolcrib token create ci --allow calc --allow files/read_file --rate 600/m
  toolcrib token create prometheus --metrics")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a token and print it, this once
    Create(Create),
    /// Show the tokens' names and what each reaches
    List {
        /// Print JSON, with each token's SHA-256
        #[arg(long)]
        json: bool,
    },
    /// Remove a token; running servers refuse it at once
    Remove { name: TokenName },
}

#[derive(clap::Args)]
struct Create {
    /// The caller's name, which its /data and its audit lines go by
    name: TokenName,
    /// Reach only this plugin, or only this tool of it; repeat for more [default: everything]
    #[arg(long, value_name = "PLUGIN[/TOOL]", value_delimiter = ',')]
    allow: Vec<Allow>,
    /// The most requests it may make, such as 10/s or 600/m
    #[arg(long)]
    rate: Option<Rate>,
    /// Read /metrics, and reach only what --allow adds
    #[arg(long)]
    metrics: bool,
}

pub fn run(args: Args, admin: &Admin) -> anyhow::Result<()> {
    match args.command {
        Command::Create(args) => create(args, admin)?,
        Command::List { json } => list(json, admin)?,
        Command::Remove { name } => {
            let warning = admin.remove_token(&name)?;
            term::note(format!("Removed the token {name}."));
            show::warnings(admin, warning);
        }
    }
    Ok(())
}

fn create(args: Create, admin: &Admin) -> anyhow::Result<()> {
    let plan = admin.plan_token(args.allow, args.rate, args.metrics)?;
    let reach = reach(&plan.token.allow, args.metrics, args.rate);
    let (name, absent) = (args.name, plan.absent.join(", "));
    let secret = plan.apply(admin, &name)?;
    term::note(format!(
        "Made the token {name}, for {reach}. It is shown only this once."
    ));
    if !absent.is_empty() {
        let folder = admin.home.plugins.display();
        term::warning(format!("{folder} has no plugin named {absent}"));
    }
    outln!("{secret}");
    Ok(())
}

fn reach(allow: &[Allow], metrics: bool, rate: Option<Rate>) -> String {
    let word = |rule: &Allow| match *rule == Allow::everything() {
        true => "everything".to_owned(),
        false => rule.to_string(),
    };
    let mut words: Vec<String> = allow.iter().map(word).collect();
    words.extend(metrics.then(|| "/metrics".to_owned()));
    if words.is_empty() {
        words.push("nothing".into());
    }
    words.extend(rate.map(|rate| format!("at most {rate}")));
    words.join(", ")
}

fn list(as_json: bool, admin: &Admin) -> anyhow::Result<()> {
    let tokens = admin.tokens()?;
    if as_json {
        let listed = tokens.iter().map(|(name, created, token)| {
            serde_json::json!({
                "name": name, "created": created, "sha256": token.sha256,
                "allow": token.allow, "rate": token.rate, "metrics": token.metrics,
            })
        });
        show::json(&listed.collect());
        return Ok(());
    }
    if tokens.is_empty() {
        term::note("There are no tokens.");
        term::hint("toolcrib token create NAME");
    }
    let width = tokens.iter().map(|(name, ..)| name.as_str().len()).max();
    for (name, created, token) in &tokens {
        let date = created.map(|time| time.strftime("%F").to_string());
        let since = date.as_deref().unwrap_or("in config");
        let reach = reach(&token.allow, token.metrics, token.rate);
        outln!("{name:0$}  {since:10}  {reach}", width.unwrap_or(0));
    }
    Ok(())
}

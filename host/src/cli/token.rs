//! `toolcrib token`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use anyhow::bail;
use serde_json::json;

use super::term::{self, outln};
use crate::home::records::tokens::Token;
use crate::home::{Home, install};
use crate::policy::auth::{Allow, Rate, TokenName};
use crate::policy::names;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  toolcrib token create laptop
  toolcrib token create ci --allow calc --allow files/read_file --rate 600/m
  toolcrib token create prometheus --metrics")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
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

pub fn run(args: Args, home: Home) -> anyhow::Result<ExitCode> {
    match args.action {
        Action::Create(wanted) => create(wanted, &home)?,
        Action::List { json } => list(json, &home)?,
        Action::Remove { name } => remove(&name, &home)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn create(wanted: Create, home: &Home) -> anyhow::Result<()> {
    let name = wanted.name;
    let (mut token, secret) = Token::generate()?;
    if wanted.metrics || !wanted.allow.is_empty() {
        token.allow = wanted.allow;
    }
    (token.rate, token.metrics) = (wanted.rate, wanted.metrics);
    let reach = reach(&token.allow, token.metrics, token.rate);
    let is_absent = |name: &&str| matches!(install::plugin_file(&home.plugins, name), Ok(None));
    let absent: BTreeSet<&str> = token
        .allow
        .iter()
        .filter_map(Allow::plugin)
        .filter(is_absent)
        .collect();
    let absent = Vec::from_iter(absent).join(", ");
    home.edit_tokens(|tokens| {
        if tokens.contains_key(&name) {
            bail!("there is a token named {name} already\nhint: toolcrib token remove {name}");
        }
        tokens.insert(name.clone(), token);
        Ok(())
    })?;
    term::note(format!(
        "Made the token {name}, for {reach}. It is shown only this once."
    ));
    if !absent.is_empty() {
        term::warning(format!(
            "{} has no plugin named {absent}",
            home.plugins.display()
        ));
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

fn list(as_json: bool, home: &Home) -> anyhow::Result<()> {
    let stored = home.tokens()?.tokens.into_iter();
    let stored =
        stored.map(|(name, t)| (name, Some(t.created), t.sha256, t.allow, t.rate, t.metrics));
    let configured = home.read_config()?.auth.tokens.into_iter();
    let configured = configured.map(|(name, t)| (name, None, t.sha256, t.allow, t.rate, t.metrics));
    let all: Vec<_> = stored.chain(configured).collect();
    if as_json {
        let entries = all
            .iter()
            .map(|(name, created, sha256, allow, rate, metrics)| {
                json!({
                    "name": name, "created": created, "sha256": sha256,
                    "allow": allow, "rate": rate, "metrics": metrics,
                })
            });
        outln!("{:#}", serde_json::Value::from_iter(entries));
        return Ok(());
    }
    if all.is_empty() {
        term::note("There are no tokens.");
        term::hint("toolcrib token create NAME");
    }
    let width = all.iter().map(|(name, ..)| name.as_str().len()).max();
    for (name, created, _, allow, rate, metrics) in &all {
        let since = created.map_or("in config".into(), |time| time.strftime("%F").to_string());
        let reach = reach(allow, *metrics, *rate);
        outln!("{name:0$}  {since:10}  {reach}", width.unwrap_or(0));
    }
    Ok(())
}

fn remove(name: &TokenName, home: &Home) -> anyhow::Result<()> {
    // A broken config must not stand in the way of revoking a token.
    let is_configured = home
        .read_config()
        .is_ok_and(|config| config.auth.tokens.contains_key(name));
    let in_config = format!(
        "a token named {name} is set in {}\nhint: delete [auth.tokens.{name}] there",
        home.config.display()
    );
    home.edit_tokens(|tokens| match tokens.remove(name) {
        Some(_) => Ok(()),
        None if is_configured => bail!("{in_config}"),
        None => bail!(
            "there is no token named {name}\nhint: {}",
            instead(name, tokens)
        ),
    })?;
    term::note(format!("Removed the token {name}."));
    if is_configured {
        term::warning(in_config);
    }
    Ok(())
}

fn instead(typed: &TokenName, tokens: &BTreeMap<TokenName, Token>) -> String {
    match names::nearest(typed.as_str(), tokens.keys().map(TokenName::as_str)) {
        Some(name) => format!("did you mean {name}?"),
        None => "toolcrib token list".into(),
    }
}

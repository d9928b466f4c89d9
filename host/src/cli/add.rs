//! `toolcrib add`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::term::{self, outln};
use super::{grant, secret, show};
use crate::home::config::edit::Grant;
use crate::home::records::pins::Summary;
use crate::home::registry::Artifact;
use crate::home::{self, Home, PluginFile, disk, download, install};
use crate::policy::text::one_line;
use crate::policy::{Config, Need, Origin, Pin, Placement, Secret, Source, names};

#[derive(clap::Args)]
#[command(after_help = "\
On a terminal, it asks before granting each thing that the plugin says it needs.

Examples:
  toolcrib add calc
  toolcrib add ./weather.wasm
  toolcrib add https://example.com/weather.wasm --sha256 DIGEST
  toolcrib add oci://registry.example.com/tools/weather:1.0")]
pub struct Args {
    /// A .wasm file, a bundled plugin's name, an https URL, or an oci:// reference
    source: String,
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
}

pub fn run(args: Args, home: Home) -> Result<ExitCode> {
    let config = home.read_config()?;
    let (stem, bytes) = term::block_on(fetch(&args.source, config.server.plugin_size))?;
    let name = match &args.name {
        Some(name) => name.clone(),
        None => show::plugin_name(&stem)
            .map_err(|why| anyhow!("{why}\nhint: give it a name with --name"))?,
    };
    let digest = disk::digest(&bytes);
    if let Some(pin) = args.sha256.as_ref().filter(|pin| pin.0 != digest) {
        bail!(
            "the file's digest is {digest}, not {}; nothing was installed",
            pin.0
        );
    }

    // Compiling a copy means that what is shown is what gets installed.
    let scratch = tempfile::tempdir()?;
    let copy = install::write_plugin(scratch.path(), &name, &bytes)?;
    let contents = term::block_on(show::inspect(&home, &config, &copy))
        .context("it does not load, so nothing was installed")?;
    drop(scratch);
    show::contents(&name, &contents, show::gist);
    let summary = show::summary(&contents);

    let before = config.plugins.get(&name).cloned().unwrap_or_default();
    let pinning = choose_pinning(&args, &home, &config, &name, &summary)?;
    let (path, draft) = install::draft_plugin(&home.plugins, &name, &bytes)?;
    let mut edit = home.edit_config()?;
    ensure!(
        edit.entry(&name) == before,
        "{name}'s settings were changed meanwhile; try again"
    );
    let pinned = match &pinning {
        Pinning::Pin => Some(&summary),
        Pinning::AnyVersion => None,
        Pinning::Withhold(earlier) => earlier.as_ref(),
    };
    if let Some(pinned) = pinned {
        edit.pin(&name, Some(&pinned.sha256))?;
    }
    edit.save_with(Some(draft))?;
    if let Some(pinned) = pinned {
        home.remember_pinned(&name, pinned)?;
    }
    outln!("{name}: installed as {}", one_line(&path.to_string_lossy()));

    let file = PluginFile {
        name: &name,
        path: &path,
        digest: &digest,
    };
    if matches!(pinning, Pinning::Withhold(_)) {
        let command = home.hints().command(&["grant", &name]);
        term::warning(format!(
            "this version has none of the earlier one's grants or /data\nhint: {command}"
        ));
    } else {
        offer_grants(
            &home,
            file,
            &summary.needs,
            !args.yes && term::is_interactive(),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The bytes, and the name that the source suggests.
async fn fetch(source: &str, limit: u64) -> Result<(String, Vec<u8>)> {
    let style = ProgressStyle::with_template("downloading {wide_bar} {bytes}/{total_bytes}")?;
    let bar = ProgressBar::no_length()
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    let progress = |arrived: u64, size: Option<u64>| {
        bar.set_length(size.unwrap_or(arrived));
        bar.set_position(arrived);
    };
    if source.starts_with("oci://") {
        let artifact = Artifact::new(source)?;
        let bytes = artifact
            .pull(limit, &progress)
            .await
            .with_context(|| format!("cannot pull {source}"))?;
        return Ok((artifact.name().into(), bytes));
    }
    if source.contains("://") {
        let url: url::Url = source.parse().context("SOURCE is not a valid URL")?;
        let shown = || {
            format!(
                "cannot download {}://{}",
                url.scheme(),
                &url[url::Position::BeforeHost..url::Position::AfterPath]
            )
        };
        let bytes = download::fetch(&url, limit, &progress)
            .await
            .with_context(shown)?;
        let last = url
            .path()
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or_default();
        return Ok((
            percent_encoding::percent_decode_str(last)
                .decode_utf8_lossy()
                .into(),
            bytes,
        ));
    }
    // A bare name is never looked up in the working directory, which may be a stranger's.
    let file = if source.contains(|c| c == '.' || std::path::is_separator(c)) {
        home::absolute(Path::new(source))?
    } else {
        bundled_file(source)?
    };
    Ok((
        file.file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        download::read_file(&file, limit)?,
    ))
}

fn bundled_file(name: &str) -> Result<std::path::PathBuf> {
    let bundled = install::bundled();
    if let Some((_, file)) = bundled
        .iter()
        .find(|(own, _)| own.eq_ignore_ascii_case(name))
    {
        return Ok(file.clone());
    }
    let known: Vec<&str> = bundled.iter().map(|(name, _)| name.as_str()).collect();
    let hint = match names::nearest(name, known.iter().copied()) {
        Some(near) => format!("did you mean {near}?"),
        None if known.is_empty() => {
            "this copy of toolcrib has none; they come with the release archive".into()
        }
        None => format!("the bundled plugins are {}", known.join(", ")),
    };
    bail!("no bundled plugin is named {name}\nhint: {hint}\nhint: for a file, write ./{name}.wasm")
}

enum Pinning {
    Pin,
    /// The operator chose to let any version have the grants.
    AnyVersion,
    /// The grants stay with the earlier version, which is given here if it has no pin yet.
    Withhold(Option<Summary>),
}

/// Shows what a new version changes, and settles whether it takes over from the old one.
fn choose_pinning(
    args: &Args,
    home: &Home,
    config: &Config,
    name: &str,
    new: &Summary,
) -> Result<Pinning> {
    let entry = config.plugins.get(name).cloned().unwrap_or_default();
    let is_unpinned = entry.sha256.is_none() && !home.has_foreign_plugins();
    let pinning = match is_unpinned && entry.has_grants() {
        true => Pinning::AnyVersion,
        false => Pinning::Pin,
    };
    let mut earlier = None;
    let is_other = if is_unpinned {
        earlier = installed_summary(home, config, name)?;
        let is_other = earlier.as_ref().is_none_or(|old| old.sha256 != new.sha256);
        if is_other {
            if let Some(old) = &earlier {
                show::changes(name, &old.sha256, Some(old), new);
            }
            show::grants("grants", &entry);
        }
        is_other
    } else {
        grant::show_takeover(home, name, &entry, new)
    };
    if !is_other || !home.has_grants_or_data(name, &entry) || args.keep_grants {
        return Ok(pinning);
    }
    // Only a pin on other bytes keeps the grants from this version.
    let can_withhold = !is_unpinned || earlier.is_some();
    if args.yes && can_withhold {
        return Ok(Pinning::Withhold(earlier));
    }
    let without = match can_withhold {
        true => "add --yes".into(),
        false => format!("first run: {}", home.hints().command(&["remove", name])),
    };
    ensure!(
        term::is_interactive() && !args.yes,
        "this version would take over {name}'s grants and /data, so nothing was installed\n\
         hint: if you trust it, add --keep-grants --sha256 {}\n\
         hint: to install it without them, {without}",
        new.sha256
    );
    ensure!(
        term::confirm("Install this version, with those grants and the plugin's /data?")?,
        "nothing was installed"
    );
    Ok(pinning)
}

/// Of a file that does not load, only the digest is known.
fn installed_summary(home: &Home, config: &Config, name: &str) -> Result<Option<Summary>> {
    let Some(file) = install::plugin_file(&home.plugins, name)? else {
        return Ok(None);
    };
    match term::block_on(show::summary_of_file(home, config, &file)) {
        Ok(summary) => Ok(Some(summary)),
        Err(_) => Ok(home.installed_digest(name)?.map(|sha256| Summary {
            sha256,
            ..Summary::default()
        })),
    }
}

fn offer_grants(home: &Home, file: PluginFile<'_>, needs: &[Need], may_ask: bool) -> Result<()> {
    let (name, user_folder) = (file.name, home::user_folder());
    let current = || home.settings(&home.read_config()?, file);
    let mut settings = match current() {
        Ok(settings) => settings,
        Err(error) => {
            term::warning(format!("{name} cannot be served yet: {error:#}"));
            return Ok(());
        }
    };
    let mut unmet = Vec::new();
    for need in needs {
        let is_met = |settings: &crate::policy::Settings| {
            need.is_met(&settings.grants, user_folder.as_deref())
        };
        if may_ask && !is_met(&settings) {
            match ask_and_grant(home, name, need) {
                Ok(()) => settings = current()?,
                Err(error) => term::error(&error),
            }
        }
        if !is_met(&settings) {
            unmet.extend(need.command(name, &home.hints()));
        }
    }
    if !unmet.is_empty() {
        term::note(format!(
            "{name} says that it needs more than it has been granted:"
        ));
        unmet.iter().for_each(term::hint);
    }
    Ok(())
}

fn ask_and_grant(home: &Home, plugin: &str, need: &Need) -> Result<()> {
    let input = |question: &str| -> Result<Option<String>> {
        let answer = term::ask(&format!("{} (empty for none):", one_line(question)))?;
        Ok(Some(answer).filter(|answer| !answer.is_empty()))
    };
    // The plugin's reason is on a line of its own, so that it cannot reword the question.
    term::note(format!(
        "{plugin} says: {}",
        show::gist(Some(&one_line(&need.reason)))
    ));
    let agrees = || term::confirm(&format!("Grant {}?", one_line(&need.to_string())));
    let target = |question: &str| match &need.target {
        Some(target) => Ok(agrees()?.then(|| target.clone())),
        None => input(question),
    };
    let grant = match need.kind.as_str() {
        "read" => target("A folder or file to read")?
            .map(|path| grant::path_grant(&path))
            .transpose()?
            .map(Grant::Read),
        "write" => target("A folder or file to write")?
            .map(|path| grant::path_grant(&path))
            .transpose()?
            .map(Grant::Write),
        "net" => target("A host to reach")?
            .map(|host| host.parse())
            .transpose()
            .map_err(|why: String| anyhow!(why))?
            .map(Grant::Net),
        "env" => {
            let Some(name) = &need.target else {
                return Ok(());
            };
            input(&format!("A value for {name}"))?
                .map(|value| Grant::Env(name.clone(), Source::Text(Secret(value))))
        }
        "sampling" => agrees()?.then_some(Grant::Sampling),
        "roots" => agrees()?.then_some(Grant::Roots),
        kind @ ("credential" | "basic_auth") => match target("An origin to send a secret to")? {
            Some(origin) => {
                let origin = origin.parse().map_err(|why: String| anyhow!(why))?;
                return ask_for_credential(home, plugin, origin, kind == "basic_auth");
            }
            None => None,
        },
        _ => None,
    };
    if let Some(grant) = grant {
        let mut edit = home.edit_config()?;
        edit.grant(plugin, &grant)?;
        edit.save()?;
        outln!("{plugin}: granted {}", one_line(&grant.to_string()));
    }
    Ok(())
}

fn ask_for_credential(home: &Home, plugin: &str, origin: Origin, is_basic: bool) -> Result<()> {
    let question = "Is it a user:password pair, rather than a bearer token?";
    let (placement, form) = match is_basic || term::confirm(question)? {
        true => (Placement::Basic, "user:password"),
        false => (Placement::Bearer, "Token"),
    };
    let value = secret::read_value(&format!("{form} for {origin}"))?;
    let mut edit = home.edit_config()?;
    secret::give_credential(home, &mut edit, plugin, &origin, placement, &value)?;
    edit.save()?;
    outln!("{plugin}: granted credential {origin}");
    Ok(())
}

//! `toolcrib doctor`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use console::style;

use super::term::{self, outln};
use super::{connect, grant, show};
use crate::catalog::{Catalog, Report};
use crate::home::clients::{Client, Entry};
use crate::home::config::edit::Grant;
use crate::home::{Home, disk, system};
use crate::policy::net::{self, Reach};
use crate::policy::text::one_line;
use crate::policy::{Config, Hints, PluginConfig, Source, names};

#[derive(clap::Args)]
#[command(after_help = "It exits with 1 if it finds a fault, and with 0 if it only has warnings.")]
pub struct Args {}

pub fn run(_: Args, home: Home) -> Result<ExitCode> {
    let mut doctor = Doctor {
        hints: home.hints(),
        home: &home,
        faults: 0,
        warnings: 0,
    };
    doctor.check_folder("home", &home.root);
    doctor.check_folder("cache", &home.root.join("cache"));
    match home.read_config() {
        Ok(config) => {
            let state = if home.config.exists() {
                "is valid"
            } else {
                "does not exist, so the defaults apply"
            };
            doctor.ok(format!("config: {} {state}", home.config.display()));
            doctor.check_plugins(&config);
        }
        Err(error) => doctor.fault(
            format!("config: {error:#}"),
            "mend that line; no server starts until then",
        ),
    }
    if let Err(error) = home.tokens() {
        doctor.fault(
            format!("tokens: {error:#}"),
            "mend that file, or delete it and create the tokens again",
        );
    }
    doctor.check_clients();
    outln!("\nfaults: {}, warnings: {}", doctor.faults, doctor.warnings);
    Ok(if doctor.faults == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

struct Doctor<'a> {
    home: &'a Home,
    hints: Hints,
    faults: usize,
    warnings: usize,
}

/// Prints a finding and its fix. A hint within the finding is more exact, and takes the fix's place.
fn print(label: console::StyledObject<&str>, finding: &str, fix: &str) {
    let shortage = system::shortage_hint(finding);
    let fix = shortage.as_deref().unwrap_or(fix);
    let (finding, fix) = finding.split_once("\nhint: ").unwrap_or((finding, fix));
    outln!("{label} {}", one_line(finding));
    outln!("      fix: {}", one_line(fix));
}

impl Doctor<'_> {
    fn ok(&self, what: String) {
        outln!("{} {}", style("ok   ").green(), one_line(&what));
    }

    fn warn(&mut self, finding: String, fix: impl AsRef<str>) {
        self.warnings += 1;
        print(style("warn ").yellow(), &finding, fix.as_ref());
    }

    fn fault(&mut self, finding: String, fix: impl AsRef<str>) {
        self.faults += 1;
        print(style("fault").red().bold(), &finding, fix.as_ref());
    }

    /// The home holds secrets, and the cache holds native code that is trusted.
    fn check_folder(&mut self, what: &str, folder: &Path) {
        let shown = folder.display();
        // A full disk still takes an empty file, or a tiny one.
        let write = |()| tempfile::tempfile_in(folder)?.write_all(&[1; 64 << 10]);
        if let Err(error) = disk::make_private_folder(folder).and_then(write) {
            let fix = format!("make {shown} a folder that you can write");
            return self.fault(format!("{what}: cannot write in {shown}: {error}"), fix);
        }
        #[cfg(unix)]
        if let Ok(about) = folder.metadata() {
            let mode = std::os::unix::fs::MetadataExt::mode(&about);
            let fix = format!(
                "chmod 700 {}",
                crate::policy::text::shell_word(&folder.to_string_lossy())
            );
            if mode & 0o022 != 0 {
                return self.fault(format!("{what}: other users can write in {shown}"), fix);
            } else if mode & 0o044 != 0 {
                return self.warn(format!("{what}: other users can look into {shown}"), fix);
            }
        }
        self.ok(format!("{what}: {shown}"));
    }

    fn check_plugins(&mut self, config: &Config) {
        let spinner = show::spinner("compiling plugins");
        let checked = term::block_on(Catalog::check(self.home.clone(), super::environment()));
        drop(spinner);
        let reports = match checked {
            Ok(catalog) => catalog.snapshot().reports(),
            Err(error) => {
                return self.fault(
                    format!("plugins: {error:#}"),
                    "mend that, then run this again",
                );
            }
        };
        if reports.is_empty() {
            let finding = format!("plugins: there are none in {}", self.home.plugins.display());
            self.warn(finding, self.hints.command(&["add", "SOURCE"]));
        }
        for report in &reports {
            let before = self.faults + self.warnings;
            self.check_plugin(
                report,
                &config
                    .plugins
                    .get(&report.name)
                    .cloned()
                    .unwrap_or_default(),
            );
            if before == self.faults + self.warnings {
                let is_on = report
                    .settings
                    .as_ref()
                    .is_some_and(|settings| settings.enabled);
                self.ok(format!(
                    "{}: {}",
                    report.name,
                    if is_on { "is served" } else { "is disabled" }
                ));
            }
        }
        let installed = || reports.iter().map(|report| report.name.as_str());
        let is_ours = !self.home.has_foreign_plugins();
        for name in config
            .plugins
            .keys()
            .filter(|name| is_ours && !installed().any(|own| own == *name))
        {
            let fix = match names::nearest(name, installed()) {
                Some(near) => format!("if you meant {near}, rename the table to [plugins.{near}]"),
                None => format!(
                    "install it, or run: {}",
                    self.hints.command(&["remove", name])
                ),
            };
            self.warn(
                format!("{name}: the config has a table for it, but there is no such plugin"),
                fix,
            );
        }
    }

    fn check_plugin(&mut self, report: &Report, entry: &PluginConfig) {
        let name = &report.name;
        if let Some(error) = &report.error {
            let fix = match report.description {
                Some(_) => format!(
                    "mend that, or [plugins.{name}] in {}",
                    self.home.config.display()
                ),
                None => format!("replace or delete {}", report.path.display()),
            };
            self.fault(format!("{name}: {error}"), fix);
        }
        if entry.enabled == Some(false) {
            return;
        }
        if let Some((finding, fix)) = connect::hidden_in_cursor(report, self.home) {
            self.warn(finding, fix);
        }
        if let Some(why) = report
            .settings
            .as_ref()
            .and_then(|settings| settings.withheld.as_ref())
        {
            return self.fault(
                format!("{name}: {why}"),
                self.hints.command(&["grant", name]),
            );
        }
        for (what, why) in report
            .left_out
            .iter()
            .filter(|(what, _)| !entry.hide.contains(what))
        {
            self.warn(
                format!("{name}: {what} is left out: {why}"),
                "tell the plugin's author, unless the reason names a setting",
            );
        }
        for held in Grant::all_of(entry) {
            self.check_grant(name, entry, &held);
        }
        for need in show::unmet_needs(report) {
            let fix = need.command(name, &self.hints).unwrap_or_else(|| {
                "this toolcrib knows no such grant; look for a newer one".into()
            });
            self.warn(
                format!(
                    "{name}: says that it needs {}: {}",
                    one_line(&need.to_string()),
                    one_line(&need.reason)
                ),
                fix,
            );
        }
    }

    fn check_grant(&mut self, name: &str, entry: &PluginConfig, held: &Grant) {
        if let Some(path) = grant::missing_path(held) {
            let flag = if matches!(held, Grant::Read(_)) {
                "--read"
            } else {
                "--write"
            };
            let revoke = self
                .hints
                .command(&["revoke", name, flag, &path.to_string()]);
            self.fault(
                format!("{name}: the granted path {path} does not exist"),
                format!("create it, or run: {revoke}"),
            );
        }
        let source = match held {
            Grant::Env(_, source) => source,
            Grant::Credential(credential) => {
                let origin = credential.origin.to_string();
                if origin
                    .parse()
                    .is_ok_and(|url| net::reach(&entry.net, &url) == Reach::Denied)
                {
                    let fix = self.hints.command(&["grant", name, "--net", &origin]);
                    self.warn(
                        format!("{name}: has a credential for {origin}, but may not reach it"),
                        fix,
                    );
                }
                &credential.value
            }
            _ => return,
        };
        // A value that is missing here has been reported as the plugin's error.
        if let Source::Env(variable) = source
            && std::env::var_os(variable).is_some()
        {
            self.warn(
                format!("{name}: takes {variable} from the environment, which a desktop client does not share with your shell"),
                "set it in the client's entry too, or use `toolcrib secret set`",
            );
        }
    }

    fn check_clients(&mut self) {
        let mut is_any_connected = false;
        for &client in Client::value_variants() {
            let Ok(file) = client.config_file() else {
                continue;
            };
            let (title, connect) = (
                client.title(),
                self.hints.command(&["connect", &client.id()]),
            );
            match client.entry_in(&file) {
                Err(error) => self.warn(
                    format!("{title}: cannot read {}: {error:#}", file.display()),
                    format!("mend that file, then run: {connect}"),
                ),
                Ok(None) => {}
                Ok(Some(entry)) => {
                    is_any_connected = true;
                    match self.judge(&entry) {
                        Ok(None) => self.ok(format!("{title}: connected, in {}", file.display())),
                        Ok(Some(doubt)) => self.warn(format!("{title}: {doubt}"), connect),
                        Err(fault) => self.fault(format!("{title}: {fault}"), connect),
                    }
                }
            }
        }
        if !is_any_connected {
            self.warn(
                "clients: none is connected".into(),
                self.hints.command(&["connect", "CLIENT"]),
            );
        }
    }

    /// What stops a client's entry from working, or else what may be amiss with it.
    fn judge(&self, entry: &Entry) -> Result<Option<String>, String> {
        let (command, real) = (&entry.command, |path: &Path| disk::resolve(path).target);
        let program = Path::new(command);
        if command.is_empty() {
            // It connects to a URL.
            return Ok(None);
        } else if !program.is_absolute() {
            return Ok(Some(format!(
                "it looks for {command} on a PATH that a desktop program may not have"
            )));
        } else if !program.is_file() {
            return Err(format!("it starts {command}, which does not exist"));
        } else if std::env::current_exe().is_ok_and(|ours| real(&ours) != real(program)) {
            return Ok(Some(format!(
                "it starts {command}, which is not this program"
            )));
        }
        let words = std::iter::once(command).chain(&entry.args);
        let Ok(super::Cli {
            command: super::Command::Serve(_),
            plugins,
            config,
            ..
        }) = super::Cli::try_parse_from(words)
        else {
            return Err(format!(
                "its arguments do not start a server: {}",
                entry.args.join(" ")
            ));
        };
        let usual = || crate::home::usual_root().unwrap_or_default();
        let theirs = Home::at(entry.env.home.as_ref().map_or_else(usual, Into::into));
        let places = [
            ("home", theirs.root, &self.home.root),
            (
                "plugins folder",
                plugins.unwrap_or(theirs.plugins),
                &self.home.plugins,
            ),
            ("config", config.unwrap_or(theirs.config), &self.home.config),
        ];
        let differs = |path: &Path, ours: &Path| {
            !crate::home::absolute(path).is_ok_and(|path| real(&path) == real(ours))
        };
        let other = places
            .into_iter()
            .find(|(_, path, ours)| differs(path, ours));
        Ok(other.map(|(what, path, _)| format!("it uses another {what}, {}", path.display())))
    }
}

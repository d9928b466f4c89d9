//! Checks the home, the config, the plugins, their grants and the clients' entries.

use std::io::Write;
use std::path::Path;

use clap::ValueEnum;

use super::Severity::{self, Fault, Warning};
use super::clients::{Client, ServerEntry};
use super::status::{PluginStatus, UNCONFINED};
use super::{Action, Admin, Finding, Hint, Load, grant, secret};
use crate::home::config::edit::Grant;
use crate::home::{self, Home, disk, system};
use crate::policy::text::one_line;
use crate::policy::{Config, Kind, PluginConfig, Source, names};
use crate::providers::process::sandbox;

impl Admin {
    /// `starts_server` says whether toolcrib serves when it is run with these arguments.
    pub fn doctor(&self, starts_server: fn(&[String]) -> bool) -> Vec<Finding> {
        let home = &self.home;
        let mut doctor = Doctor {
            admin: self,
            findings: Vec::new(),
        };
        doctor.check_folder("home", &home.root);
        doctor.check_folder("cache", &home.root.join("cache"));
        match home.read_config() {
            Ok(config) => {
                let state = match home.config.exists() {
                    true => "is valid",
                    false => "does not exist, so the defaults apply",
                };
                doctor.ok(format!("config: {} {state}", home.config.display()));
                doctor.check_plugins(&config);
            }
            Err(error) => {
                let fix = "mend that line; no server starts until then";
                doctor.add(Fault, format!("config: {error:#}"), fix);
            }
        }
        if let Err(error) = home.tokens() {
            let fix = "mend that file, or delete it and create the tokens again";
            doctor.add(Fault, format!("tokens: {error:#}"), fix);
        }
        doctor.check_clients(starts_server);
        doctor.findings
    }
}

struct Doctor<'a> {
    admin: &'a Admin,
    findings: Vec<Finding>,
}

impl Doctor<'_> {
    fn ok(&mut self, text: String) {
        let (severity, hint) = (Severity::Ok, None);
        self.findings.push(Finding {
            severity,
            text,
            hint,
        });
    }

    /// A hint within an error's text, or one about a full disk or the like, is more exact than `fix`.
    fn add(&mut self, severity: Severity, text: String, fix: impl Into<Hint>) {
        let (text, own) = match text.split_once("\nhint: ") {
            Some((text, hint)) => (text, Some(hint.to_owned())),
            None => (&*text, system::shortage_hint(&text)),
        };
        let finding = Finding::warning(text).with_hint(own.map_or(fix.into(), Hint::Advice));
        self.findings.push(Finding {
            severity,
            ..finding
        });
    }

    /// The home holds secrets, and the cache holds native code that is trusted.
    fn check_folder(&mut self, what: &str, folder: &Path) {
        let shown = folder.display();
        // A full disk still takes an empty file, or a tiny one.
        let write = |()| tempfile::tempfile_in(folder)?.write_all(&[1; 64 << 10]);
        if let Err(error) = disk::make_private_folder(folder).and_then(write) {
            let text = format!("{what}: cannot write in {shown}: {error}");
            let fix = format!("make {shown} a folder that you can write");
            return self.add(Fault, text, fix);
        }
        #[cfg(unix)]
        if let Ok(about) = folder.metadata() {
            let mode = std::os::unix::fs::MetadataExt::mode(&about);
            let word = crate::policy::text::shell_word(&folder.to_string_lossy());
            for (bits, severity, can) in [(0o022, Fault, "write in"), (0o044, Warning, "look into")]
            {
                if mode & bits != 0 {
                    let text = format!("{what}: other users can {can} {shown}");
                    return self.add(severity, text, format!("chmod 700 {word}"));
                }
            }
        }
        self.ok(format!("{what}: {shown}"));
    }

    fn check_plugins(&mut self, config: &Config) {
        let home = &self.admin.home;
        let plugins = match self.admin.statuses(Load::Compile) {
            Ok(plugins) => plugins,
            Err(error) => {
                let fix = "mend that, then run this again";
                return self.add(Fault, format!("plugins: {error:#}"), fix);
            }
        };
        if plugins.is_empty() {
            let text = format!("plugins: there are none in {}", home.plugins.display());
            self.add(Warning, text, Action::Add);
        }
        let is_confined =
            |it: &PluginStatus| it.is_sandboxed() == Some(true) && it.table.enabled != Some(false);
        if plugins.iter().any(is_confined) {
            self.check_sandbox();
        }
        for plugin in &plugins {
            let (before, report) = (self.findings.len(), &plugin.report);
            self.check_plugin(plugin);
            if self.findings.len() == before {
                let is_on = report.settings.as_ref().is_some_and(|it| it.enabled);
                let state = if is_on { "served" } else { "disabled" };
                self.ok(format!("{}: is {state}", report.name));
            }
        }
        let installed = || plugins.iter().map(|plugin| plugin.report.name.as_str());
        for name in config.plugins.keys() {
            if home.has_foreign_plugins() || installed().any(|own| own == name) {
                continue;
            }
            let fix = match names::nearest(name, installed()) {
                Some(near) => {
                    format!("if you meant {near}, rename the table to [plugins.{near}]").into()
                }
                None => Hint::Both("install it, or run", Action::Remove(name.clone())),
            };
            let text =
                format!("{name}: the config has a table for it, but there is no such plugin");
            self.add(Warning, text, fix);
        }
    }

    /// A server that is known already is listed without a start, which would have tested this.
    fn check_sandbox(&mut self) {
        match sandbox::self_test(&self.admin.environment) {
            Ok(()) => self.ok("sandbox: passes its self-test".into()),
            Err(error) => {
                let fix = "mend that; no server starts until then";
                self.add(Fault, format!("sandbox: {error:#}"), fix);
            }
        }
    }

    fn check_plugin(&mut self, plugin: &PluginStatus) {
        let PluginStatus { report, table, .. } = plugin;
        let (name, config) = (&report.name, self.admin.home.config.display());
        if let Some(error) = &report.error {
            let fix = match report.description {
                None if table.kind() == Kind::Wasm => {
                    format!("replace or delete {}", report.path.display())
                }
                _ => format!("mend that, or [plugins.{name}] in {config}"),
            };
            self.add(Fault, format!("{name}: {error}"), fix);
        }
        if table.enabled == Some(false) {
            return;
        }
        if plugin.is_sandboxed() == Some(false) {
            let fix = "remove that line, and grant what it needs";
            self.add(Warning, format!("{name}: {UNCONFINED}"), fix);
        }
        if let Some(outage) = &plugin.outage {
            let fix = "check its other side; the next call that it answers clears this";
            self.add(Warning, format!("{name}: {outage}"), fix);
        }
        self.findings.extend(self.admin.hidden_in_cursor(report));
        if let Some(why) = plugin.withheld() {
            return self.add(Fault, format!("{name}: {why}"), Action::Pin(name.clone()));
        }
        for (what, why) in &report.left_out {
            if !table.hide.contains(what) {
                let fix = "tell the plugin's author, unless the reason names a setting";
                self.add(Warning, format!("{name}: {what} is left out: {why}"), fix);
            }
        }
        for held in Grant::all_of(table) {
            self.check_grant(name, table, &held);
        }
        for need in plugin.unmet_needs() {
            let text = format!("{name}: says that it needs {need}: {}", need.reason);
            let meet = Action::Meet(name.clone(), need);
            self.add(Warning, one_line(&text).into(), meet);
        }
    }

    fn check_grant(&mut self, name: &str, table: &PluginConfig, held: &Grant) {
        if let Some(path) = grant::missing_path(held) {
            let text = format!("{name}: the granted path {path} does not exist");
            let revoke = Action::Revoke(name.into(), held.key(), path.to_string());
            self.add(Fault, text, Hint::Both("create it, or run", revoke));
        }
        let source = match held {
            Grant::Env(_, source) => source,
            Grant::Credential(credential) => {
                let origin = credential.origin.clone();
                if secret::is_out_of_reach(table, &origin) {
                    let text =
                        format!("{name}: has a credential for {origin}, but may not reach it");
                    self.add(Warning, text, Action::AllowOrigin(name.into(), origin));
                }
                &credential.value
            }
            _ => return,
        };
        // A value that is missing here has been reported as the plugin's error.
        if let Source::Env(variable) = source
            && std::env::var_os(variable).is_some()
        {
            let text = format!(
                "{name}: takes {variable} from the environment, which a desktop client does not share with your shell"
            );
            let fix = "set it in the client's entry too, or use `toolcrib secret set`";
            self.add(Warning, text, fix);
        }
    }

    fn check_clients(&mut self, starts_server: fn(&[String]) -> bool) {
        let mut is_any_connected = false;
        for &client in Client::value_variants() {
            let Ok(file) = client.config_file() else {
                continue;
            };
            let connect = Action::Connect(Some(client));
            match client.entry_in(&file) {
                Err(error) => {
                    let text = format!("{client}: cannot read {}: {error:#}", file.display());
                    let fix = Hint::Both("mend that file, then run", connect);
                    self.add(Warning, text, fix);
                }
                Ok(None) => {}
                Ok(Some(entry)) => {
                    is_any_connected = true;
                    match entry_problem(&entry, &self.admin.home, starts_server) {
                        None => self.ok(format!("{client}: connected, in {}", file.display())),
                        Some((level, text)) => {
                            self.add(level, format!("{client}: {text}"), connect)
                        }
                    }
                }
            }
        }
        if !is_any_connected {
            let text = "clients: none is connected".into();
            self.add(Warning, text, Action::Connect(None));
        }
    }
}

fn entry_problem(
    entry: &ServerEntry,
    ours: &Home,
    starts_server: fn(&[String]) -> bool,
) -> Option<(Severity, String)> {
    let (command, program) = (&entry.command, Path::new(&entry.command));
    let real = |path: &Path| Some(disk::resolve(&home::absolute(path).ok()?).target);
    let warning = |text| Some((Warning, text));
    let fault = |text| Some((Fault, text));
    if !entry.is_local() {
        return None;
    } else if !program.is_absolute() {
        return warning(format!(
            "it looks for {command} on a PATH that a desktop program may not have"
        ));
    } else if !program.is_file() {
        return fault(format!("it starts {command}, which does not exist"));
    } else if std::env::current_exe().is_ok_and(|this| real(&this) != real(program)) {
        return warning(format!("it starts {command}, which is not this program"));
    } else if !starts_server(&entry.args) {
        let args = entry.args.join(" ");
        return fault(format!("its arguments do not start a server: {args}"));
    }
    let theirs = entry.home()?;
    let paths = [
        ("home", theirs.root, &ours.root),
        ("plugins folder", theirs.plugins, &ours.plugins),
        ("config", theirs.config, &ours.config),
    ];
    let (what, path, _) = paths.iter().find(|(_, a, b)| real(a) != real(b))?;
    warning(format!("it uses another {what}, {}", path.display()))
}

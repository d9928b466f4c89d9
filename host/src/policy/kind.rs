//! Which kind of plugin a `[plugins.NAME]` table defines.

use std::path::Path;

use super::{ApiConfig, Limits, PluginConfig, ServerUrl};

/// A runtime such as the JVM needs more than a WebAssembly instance does.
const PROCESS_MEMORY: u64 = 1 << 30;

#[derive(Debug, Clone, PartialEq)]
pub enum Kind {
    /// The table is for `NAME.wasm` in the plugins folder.
    Wasm,
    Process(ProcessConfig),
    OpenApi(ApiConfig),
    Remote(ServerUrl),
}

/// A program that speaks MCP on stdio.
#[derive(Debug, Clone, PartialEq)]
pub struct ProcessConfig {
    pub program: Program,
    pub args: Vec<String>,
    pub is_sandboxed: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Program {
    /// Such as `npm:NAME@VERSION`.
    Package(String),
    /// A name to look for on the `PATH`, or a full path.
    Command(String),
}

impl Kind {
    /// Whether it is an MCP server, whose tools are pinned by their definitions.
    pub fn is_server(&self) -> bool {
        matches!(self, Self::Process(_) | Self::Remote(_))
    }

    /// What holds where the config sets no limit.
    pub fn default_limits(&self) -> Limits {
        match self {
            Self::Process(_) => Limits {
                memory: PROCESS_MEMORY,
                ..Limits::default()
            },
            _ => Limits::default(),
        }
    }
}

impl PluginConfig {
    pub fn kind(&self) -> Kind {
        if let Some(document) = &self.openapi {
            return Kind::OpenApi(ApiConfig {
                document: document.clone(),
                base_url: self.base_url.clone(),
                operations: self.operations.clone(),
                page_size: self.page_size.map(|size| size.0),
            });
        }
        if let Some(url) = &self.url {
            return Kind::Remote(url.clone());
        }
        let package = self.package.clone().map(Program::Package);
        match package.or_else(|| self.command.clone().map(Program::Command)) {
            Some(program) => Kind::Process(ProcessConfig {
                program,
                args: self.args.clone(),
                is_sandboxed: self.sandbox.unwrap_or(true),
            }),
            None => Kind::Wasm,
        }
    }

    /// Refuses keys that contradict each other, or that would do nothing for this kind.
    pub fn check_kind(&self) -> Result<(), String> {
        let defining = [
            ("package", self.package.is_some()),
            ("command", self.command.is_some()),
            ("openapi", self.openapi.is_some()),
            ("url", self.url.is_some()),
        ];
        let mut given = defining.iter().filter(|(_, is_set)| *is_set);
        if let (Some((one, _)), Some((other, _))) = (given.next(), given.next()) {
            return Err(format!("give only one of `{one}` and `{other}`"));
        }

        let kind = self.kind();
        let (is_wasm, is_process) = (kind == Kind::Wasm, matches!(kind, Kind::Process(_)));
        let (process, wasm) = ("`package` or `command`", "a .wasm file");
        let (is_api, api) = (self.openapi.is_some(), "`openapi`");
        let misplaced = [
            ("base_url", self.base_url.is_some() && !is_api, api),
            ("operations", self.operations.is_some() && !is_api, api),
            ("page_size", self.page_size.is_some() && !is_api, api),
            ("args", !self.args.is_empty() && !is_process, process),
            ("sandbox", self.sandbox.is_some() && !is_process, process),
            ("sha256", self.sha256.is_some() && kind.is_server(), wasm),
            ("instance", self.instance.is_some() && !is_wasm, wasm),
        ];
        if let Some((key, _, place)) = misplaced.iter().find(|(_, is_wrong, _)| *is_wrong) {
            return Err(format!("`{key}` goes only with {place}"));
        }
        if let Some(key) = self.limit_for_no_process().filter(|_| is_process) {
            return Err(format!("a process cannot be held to the limit `{key}`"));
        }
        self.check_remote()?;
        if self.args.iter().any(|word| word.contains('\0')) {
            return Err("an argument cannot hold a NUL character".into());
        }
        self.command.as_deref().map_or(Ok(()), check_command)
    }

    fn limit_for_no_process(&self) -> Option<&'static str> {
        let limits = &self.limits;
        let given = [
            ("fuel", limits.fuel.is_some()),
            ("disk", limits.disk.is_some()),
            ("data", limits.data.is_some()),
        ];
        given
            .into_iter()
            .find(|(_, is_set)| *is_set)
            .map(|(key, _)| key)
    }
}

/// What a relative path leads to would depend on where the client started toolcrib.
fn check_command(command: &str) -> Result<(), String> {
    let path = Path::new(command);
    if command.trim().is_empty() || command.contains(char::is_control) {
        Err("`command` cannot be empty, or hold a control character".into())
    } else if path.is_absolute() || path.starts_with("~") {
        Ok(())
    } else if command.contains(' ') {
        Err("`command` is the program alone; put its arguments in `args`".into())
    } else if command.contains(std::path::is_separator) {
        Err("`command` is a relative path; write it in full, or start it with `~/`".into())
    } else {
        Ok(())
    }
}

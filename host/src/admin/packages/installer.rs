//! Runs npm or uv in the sandbox, where it can write only the new folder and its scratch space.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::settings::Settings;
use crate::home::Home;
use crate::providers::Environment;
use crate::providers::process::sandbox::{self, Ending, Launch, Network};

/// A compiler may run for a long time, but a registry that never answers must not hold the lock.
const LONGEST_STEP: Duration = Duration::from_secs(30 * 60);
const MEMORY: u64 = 4 << 30;
/// How much of the end of a failed step's output is shown.
const SHOWN_BYTES: usize = 2000;

pub struct Installer<'a> {
    pub home: &'a Home,
    pub environment: &'a Environment,
    pub folder: &'a Path,
    /// Its home and cache. No cache is shared, so one install cannot change another.
    pub scratch: &'a Path,
    pub is_sandboxed: bool,
}

/// One run of an installer.
pub struct Step<'a> {
    pub program: &'a Path,
    pub runtime: &'a Path,
    pub args: Vec<OsString>,
    /// With none, it has no network.
    pub settings: Option<&'a Settings>,
}

impl Installer<'_> {
    pub async fn run(&self, step: Step<'_>) -> Result<()> {
        let mut launch = Launch::new(step.program, self.home, self.scratch.into());
        launch.args = step.args;
        launch.tools = vec![step.runtime.into()];
        launch.writable = vec![self.folder.into(), self.scratch.into()];
        launch.memory = MEMORY;
        launch.confined = self.is_sandboxed;
        if let Some(settings) = step.settings {
            launch.network = Network::Shared;
            launch.env = settings.variables.clone().into_iter().collect();
            launch.read_only = settings.files.iter().cloned().collect();
        }
        let mut child = sandbox::spawn(launch, self.environment).await?;
        drop(child.stdin.take());
        let (stdout, stderr) = (tail(child.stdout.take()), tail(child.stderr.take()));
        let work = futures::future::join3(child.wait(), stdout, stderr);
        let name = step.program.file_stem().unwrap_or_default().display();
        match tokio::time::timeout(LONGEST_STEP, work).await {
            Ok((Ending::Exited(status), ..)) if status.success() => Ok(()),
            Ok((ending, stdout, stderr)) => {
                // The indent keeps a line of its output from passing for a hint.
                let lines = stdout.lines().chain(stderr.lines());
                let lines = lines.filter(|line| !line.trim().is_empty());
                let output: String = lines.map(|line| format!("\n  {line}")).collect();
                bail!("{name} {ending}{output}")
            }
            Err(_) => bail!("{name} took over {} minutes", LONGEST_STEP.as_secs() / 60),
        }
    }

    /// Asks a tool of the user's about its set-up. No package is involved, so it is not confined.
    pub async fn ask(&self, program: &Path, args: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::new(program);
        // The working directory may be a stranger's project, with settings of its own.
        command.args(args).current_dir(self.scratch);
        let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let output = (output.await).with_context(|| format!("cannot run {}", program.display()))?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{} failed: {}",
            program.display(),
            errors.trim().replace('\n', "\n  ")
        );
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }
}

/// The program `name` on the `PATH`.
pub fn find(name: &str, how_to_get: &str) -> Result<PathBuf> {
    sandbox::find_program(Path::new(name))
        .map_err(|_| anyhow!("{name} is needed, and is not on the PATH\nhint: {how_to_get}"))
}

async fn tail(stream: Option<impl AsyncRead + Unpin>) -> String {
    let (mut kept, mut piece) = (VecDeque::new(), vec![0; 8192]);
    if let Some(mut stream) = stream {
        while let Ok(count @ 1..) = stream.read(&mut piece).await {
            kept.extend(&piece[..count]);
            kept.drain(..kept.len().saturating_sub(SHOWN_BYTES));
        }
    }
    String::from_utf8_lossy(kept.make_contiguous()).into()
}

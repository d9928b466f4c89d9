//! Windows has no sandbox that a program can set up without an administrator.

use std::process::Stdio;

use anyhow::{Context, Result};
use tokio::process::Command;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Child, Ending, Launch, program, unsupported};
use crate::home::disk;
use crate::providers::Environment;

pub async fn spawn(launch: Launch, _: &Environment) -> Result<Child> {
    if launch.confined {
        return Err(unsupported());
    }
    disk::make_private_folder(&launch.data)
        .with_context(|| format!("cannot make {}", launch.data.display()))?;
    let mut process = Command::new(program::locate(&launch.program)?)
        .args(launch.args)
        .envs(launch.env)
        .current_dir(launch.data)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot run {}", launch.program.display()))?;
    let (ended, ending) = watch::channel(None);
    let killed = CancellationToken::new();
    let kill = killed.clone();
    let child = Child {
        stdin: process.stdin.take(),
        stdout: process.stdout.take(),
        stderr: process.stderr.take(),
        pid: process.id(),
        kill: Box::new(move || kill.cancel()),
        ending,
    };
    tokio::spawn(async move {
        let status = killed.run_until_cancelled(process.wait()).await;
        if let (Some(id), Ok(taskkill)) = (process.id(), program::locate("taskkill".as_ref())) {
            let mut command = Command::new(taskkill);
            command.args(["/T", "/F", "/PID", &id.to_string()]);
            command.stdin(Stdio::null()).output().await.ok();
            process.kill().await.ok();
        }
        let status = status.and_then(Result::ok);
        ended.send_replace(Some(status.map_or(Ending::Killed, Ending::Exited)));
    });
    Ok(child)
}

pub fn self_test(_: &Environment) -> Result<()> {
    Err(unsupported())
}

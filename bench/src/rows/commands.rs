//! The commands, from start to exit, in a home of 10 plugins and in one of 100.

use std::fs::{self, File};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::registry;
use crate::client::Work;
use crate::figure::Figure;
use crate::home::Home;
use crate::lab::Lab;
use crate::measure::timed;
use crate::process::run;
use crate::report::Report;

/// A command, what it must print, and the command that undoes it. HOST is a mock on loopback.
const COMMANDS: &[(&str, &str, Option<&str>)] = &[
    ("--version", "toolcrib", None),
    ("list", "p1_echo", None),
    ("call p1_echo text=hello", "hello", None),
    ("read wide://motto", "Measure twice.", None),
    ("prompt wide_review code=this", "Review this", None),
    ("inspect extra.wasm", "echo", None),
    ("add ./extra.wasm --yes", "", Some("remove extra")),
    ("add http://HOST/extra.wasm --yes", "", Some("remove extra")),
    ("push extra.wasm oci://HOST/extra:1", "@sha256:", None),
    ("add oci://HOST/extra:1 --yes", "", Some("remove extra")),
    ("remove p2", "", Some("add ./p2.wasm --yes")),
    ("grant p1 --env A=1", "", Some("revoke p1")),
    ("revoke p3", "", Some("grant p3 --env A=1")),
    ("secret set key", "", Some("secret remove key")),
    ("secret list", "kept", None),
    ("secret remove kept", "", Some("secret set kept")),
    ("token create bench", "", Some("token remove bench")),
    ("token list", "kept", None),
    ("token remove kept", "", Some("token create kept")),
    ("new fresh --lang python", "", None),
    ("connect cursor --file fresh/mcp.json", "", None),
    ("doctor", "", None),
    ("logs", "", None),
    ("audit", "p1", None),
    ("schema", "plugins", None),
    ("completions bash", "toolcrib", None),
];

pub fn all(lab: &Lab, report: &mut Report) -> Result<()> {
    let homes = [home(lab, 10)?, home(lab, 100)?];
    let registry = registry::start("extra.wasm", lab.guest("echo")?)?;
    let host = registry.origin.trim_start_matches("http://");
    for &(line, printed, undo) in COMMANDS {
        let mut figures = Vec::new();
        for home in &homes {
            let time = lab.budget.scaled(0.05).median(|| {
                let time = toolcrib(home, &line.replace("HOST", host), printed)?;
                undo.map(|undo| toolcrib(home, undo, "")).transpose()?;
                fs::remove_dir_all(home.scratch("user/fresh")?)?;
                Ok(time)
            })?;
            figures.push(Figure::from(time));
        }
        let header = [
            "command",
            "10 plugins, 1,000 calls audited",
            "100 and 10,000",
        ];
        report.figures("Commands", &header, &format!("`{line}`"), &figures);
    }
    Ok(())
}

fn home(lab: &Lab, plugins: usize) -> Result<Home> {
    let (home, echo) = (lab.home(&["wide"])?, lab.guest("echo")?);
    for number in 1..plugins {
        home.install(&format!("p{number}"), &echo)?;
    }
    for name in ["extra.wasm", "p2.wasm"] {
        fs::write(home.scratch("user")?.join(name), &echo)?;
    }
    fs::write(home.scratch("user")?.join("typed"), "a secret value")?;
    for line in ["grant p3 --env A=1", "secret set kept", "token create kept"] {
        toolcrib(&home, line, "")?;
    }
    let (mut client, call) = (home.serve()?, Work::echo("p1_echo"));
    client.wait_for(&call)?;
    for _ in 1..plugins * 100 {
        client.time(&call)?;
    }
    client.finish()?;
    Ok(home)
}

fn toolcrib(home: &Home, line: &str, printed: &str) -> Result<Duration> {
    let mut command = home.command(&line.split(' ').collect::<Vec<_>>());
    // No real config of a client or of Docker is looked at.
    let user = home.scratch("user")?;
    command
        .current_dir(&user)
        .stdin(File::open(user.join("typed"))?)
        .env("HOME", &user)
        .env_remove("DOCKER_CONFIG")
        .env_remove("XDG_CONFIG_HOME");
    timed(|| {
        let output = run(&mut command)?;
        ensure!(
            output.contains(printed),
            "`toolcrib {line}` printed {output}"
        );
        Ok(())
    })
}

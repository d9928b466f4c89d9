//! The git plugin's searches and changes.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::growth::Growth;
use super::inputs::{LAST_WORD, tree};
use crate::client::Work;
use crate::home::Home;
use crate::process::run;

const SETTINGS: &str = "[user]\nname = Bench\nemail = bench@example.com\n\
                        [gc]\nauto = 0\n[maintenance]\nauto = false\n";

fn git(folder: &Path, arguments: &str) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder).args(arguments.split(' '));
    git.env("GIT_CONFIG_GLOBAL", "/dev/null");
    git
}

/// Runs git commands in the granted folder. `init` starts its repository again.
fn steps(home: &Home, commands: &[&str]) -> Result<PathBuf> {
    let folder = home.scratch("granted")?;
    for &command in commands {
        if command == "init" {
            fs::remove_dir_all(home.scratch("granted/.git")?)?;
            run(&mut git(&folder, "init --initial-branch=main"))?;
            let config = folder.join(".git/config");
            fs::write(&config, fs::read_to_string(&config)? + SETTINGS)?;
        } else {
            run(&mut git(&folder, command))?;
        }
    }
    Ok(folder)
}

fn granted(home: &Home) -> Result<PathBuf> {
    let folder = steps(home, &["init"])?;
    home.configure(&format!("[plugins.git]\nwrite = [{folder:?}]"))?;
    Ok(folder)
}

/// Each commit has a branch, and changes one line of `notes`. The other line is `LAST_WORD`.
fn history(home: &Home, commits: usize) -> Result<()> {
    let (folder, mut stream) = (granted(home)?, String::new());
    for number in 0..commits {
        let time = 1_700_000_000 + number;
        write!(
            stream,
            "commit refs/heads/main\ncommitter Bench <bench@example.com> {time} +0000\n\
             data <<END\nEdit {number}.\nEND\n\
             M 644 inline notes\ndata <<END\n{LAST_WORD}\n{number}\nEND\n\
             reset refs/heads/b{number}\nfrom refs/heads/main\n\n",
        )?;
    }
    let file = home.scratch("input")?.join("stream");
    fs::write(&file, stream)?;
    run(git(&folder, "fast-import").stdin(File::open(file)?))?;
    steps(home, &["pack-refs --all", "reset --hard"]).map(drop)
}

pub fn measure(table: &mut Growth) -> Result<()> {
    let commits = table.lab.size(1000);
    for (label, tool, arguments) in [
        (
            "blame through N commits",
            "git_blame",
            json!({"path": "notes"}),
        ),
        (
            "find changed text in N commits",
            "git_log",
            json!({"changed_text": LAST_WORD}),
        ),
        (
            "follow a file through N commits",
            "git_log",
            json!({"path": "notes", "follow": true, "message": "Edit 0."}),
        ),
    ] {
        table.measure("git", &format!("`git`: {label}"), commits, |home, size| {
            history(home, size)?;
            Ok(Work::call(tool, arguments.clone(), "Edit 0."))
        })?;
    }
    table.measure_with_reset(
        "git",
        "`git`: make a branch beside N others",
        commits,
        |home, size| {
            history(home, size)?;
            Ok(Work::call(
                "git_create_branch",
                json!({"branch": "new"}),
                "Created new",
            ))
        },
        |home, _| steps(home, &["update-ref -d refs/heads/new"]).map(drop),
    )?;

    let files = table.lab.size(200);
    // `first` runs once, when the files are there, and `each` before each call.
    let mut row =
        |label: &str, tool: &str, arguments: Value, reply: &str, first: &[&str], each: &[&str]| {
            table.measure_with_reset(
                "git",
                &format!("`git`: {label}"),
                files,
                |home, size| {
                    tree(&granted(home)?, size, 50)?;
                    steps(home, first)?;
                    Ok(Work::call(tool, arguments.clone(), reply))
                },
                |home, _| steps(home, each).map(drop),
            )
        };
    let (committed, all) = (["add .", "commit -m All"], json!({"paths": ["."]}));
    row(
        "status of N files",
        "git_status",
        json!({}),
        "No changes",
        &committed,
        &[],
    )?;
    let pattern = json!({"pattern": "number7\\."});
    row(
        "search N files of a commit",
        "git_grep",
        pattern,
        "d0/f7.txt:1:",
        &committed,
        &[],
    )?;
    row(
        "add N files",
        "git_add",
        all.clone(),
        "A d0/f0.txt",
        &[],
        &["init"],
    )?;
    row(
        "unstage N files",
        "git_unstage",
        all,
        "d0/f0.txt",
        &[],
        &["add ."],
    )?;
    let message = json!({"message": "All"});
    row(
        "commit N files",
        "git_commit",
        message,
        "Committed",
        &[],
        &["init", "add ."],
    )?;
    let branches = [
        "commit --allow-empty -m None",
        "switch -c full",
        "add .",
        "commit -m All",
    ];
    let branch = json!({"branch": "full"});
    row(
        "switch to N new files",
        "git_switch",
        branch,
        "Switched",
        &branches,
        &["switch main"],
    )
}

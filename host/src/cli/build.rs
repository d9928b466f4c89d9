//! `toolcrib build`.

mod cargo;
mod project;
mod script;
pub(super) mod sdk;
mod watch;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

pub(super) use project::Language;

use super::show;
use super::term::{self, outln};
use crate::admin::{Admin, files};
use crate::home::{self, disk};
use project::Project;

const MOST_TOOLS_SHOWN: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolcrib build               Build this folder into the plugins folder
  toolcrib build --watch       Give connected clients the new code on every save
  toolcrib build --out dist    Make dist/NAME.wasm, and install nothing")]
pub struct Args {
    /// The project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Build again whenever a file of the project changes
    #[arg(long)]
    watch: bool,
    /// Write NAME.wasm into this folder in place of the plugins folder, and print its path
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The language, if the folder has the manifests of several
    #[arg(long, value_enum, ignore_case = true)]
    lang: Option<Language>,
}

pub fn run(args: Args, admin: &Admin) -> Result<()> {
    let folder = home::absolute(&args.folder)?;
    ensure!(folder.is_dir(), "{} is not a folder", args.folder.display());
    let folder = disk::resolve(&folder).target;
    let language = args.lang.map_or_else(|| Language::of(&folder), Ok)?;
    ensure!(
        folder.join(sdk::WORK_FOLDER) != disk::resolve(&admin.home.root).target,
        "{} holds toolcrib's own home, so it cannot be a project\n\
         hint: toolcrib new NAME --lang rust|python|js",
        folder.display()
    );
    let out = args.out.as_deref().map(home::absolute).transpose()?;
    let build = || build(&Project::read(&folder, language)?, admin, out.as_deref());
    match args.watch {
        true => watch::forever(&folder, build),
        false => build(),
    }
}

fn build(project: &Project, admin: &Admin, out: Option<&Path>) -> Result<()> {
    let started = Instant::now();
    let name = &project.name;
    // A fault in the config should not wait for a slow build.
    admin.home.read_config()?;
    term::note(format_args!("Building {name} ({})", project.language));

    let work = sdk::work_folder(&project.folder)?;
    let _lock = disk::lock(&work.join("build.lock")).context("cannot lock the project")?;
    if project.uses_written_sdk {
        sdk::sync(&work, project.language).context("cannot write the SDK into the project")?;
    }
    let file = work.join(format!("{name}.wasm"));
    match project.language {
        Language::Rust => cargo::build(project, &file),
        Language::Python => script::PYTHON.build(project, &work, &file),
        Language::Js => script::NODE.build(project, &work, &file),
    }?;

    step("compiling to machine code");
    let plan = admin.plan_build(name, &file)?;
    for (item, reason) in &plan.description.left_out {
        term::warning(format_args!("{item} is left out: {reason}"));
    }
    let outcome = if let Some(folder) = out {
        let path = files::write_plugin(folder, name, &plan.bytes)?;
        outln!("{}", path.display());
        format!("Built {name}")
    } else {
        match plan.apply(admin, &project.folder, |it| show::warnings(admin, [it]))? {
            None => format!("{name} is installed, but the config disables it"),
            Some(tools) => match tools.len() {
                1..=MOST_TOOLS_SHOWN => format!("{name} is live: {}", tools.join(", ")),
                count => format!("{name} is live, with {count} tools"),
            },
        }
    };
    let seconds = started.elapsed().as_secs_f64();
    term::note(format_args!("{outcome} ({seconds:.1} s)"));
    Ok(())
}

fn step(text: &str) {
    term::note(format_args!("  {text}"));
}

//! `toolcrib new`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::build::{Language, sdk};
use super::term;
use crate::home::{self, Home, disk};
use crate::policy::names;
use crate::policy::text::shell_word;

/// Leaves half of a listed tool's name to the tool.
const LONGEST_NAME: usize = 31;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolcrib new weather --lang python
  toolcrib new ~/code/notes --lang js")]
pub struct Args {
    /// The folder to make. The plugin takes its name
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    /// The language to write it in
    #[arg(long, value_enum, ignore_case = true)]
    lang: Language,
}

pub fn run(args: Args, home: Home) -> Result<()> {
    let folder = home::absolute(&args.folder)?;
    let name = name_for(&folder)?;
    let shown = args.folder.to_string_lossy();
    let files = disk::list(&folder).with_context(disk::cannot("use", &args.folder))?;
    // A fresh repository counts as empty.
    let is_empty = files.iter().all(|file| file.file_name() == ".git");
    ensure!(
        is_empty,
        "{shown} exists and is not empty\nhint: choose another name"
    );
    scaffold(&folder, &name, args.lang).with_context(|| format!("cannot write to {shown}"))?;

    let hints = home.hints();
    term::note(format_args!(
        "Made the {} plugin {name}. Try it:\n  cd {}\n  {}\n  {}",
        args.lang,
        shell_word(&shown),
        hints.command(&["build"]),
        hints.command(&["call", &format!("{name}_greet"), "name=World"]),
    ));
    Ok(())
}

/// A name that is also a package's name to Cargo, pip and npm.
fn name_for(folder: &Path) -> Result<String> {
    let given = folder.file_name().unwrap_or_default().to_string_lossy();
    let name = names::normalised(&given).map_err(|reason| anyhow!(reason))?;
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphabetic()) && !name.ends_with('-'),
        "`{given}` must start with an ASCII letter, and end with one or with a digit"
    );
    ensure!(
        name.len() <= LONGEST_NAME,
        "`{given}` is longer than {LONGEST_NAME} characters, which leaves too few for its tools"
    );
    Ok(name)
}

fn scaffold(folder: &Path, name: &str, language: Language) -> Result<()> {
    let fill = |text: &str| {
        text.replace("{{name}}", name)
            .replace("{{snake_name}}", &name.replace('-', "_"))
    };
    for (path, contents) in sdk::template(language) {
        let path = folder.join(fill(path.trim_end_matches(".tmpl")));
        sdk::write(&path, fill(str::from_utf8(contents)?).as_bytes())?;
    }
    sdk::sync(&sdk::work_folder(folder)?, language)?;
    Ok(())
}

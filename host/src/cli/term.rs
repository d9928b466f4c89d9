//! What commands share: data goes to stdout, everything else to stderr, and colour only to a terminal.

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use console::{StyledObject, style};
use indicatif::ProgressBar;

use crate::policy::text::{one_line, printable};

/// Like `println!`, but a reader that has gone away ends the program quietly.
macro_rules! outln {
    () => { $crate::cli::term::outln!("") };
    ($($part:tt)*) => { $crate::cli::term::write(format!("{}\n", format_args!($($part)*))) };
}
pub(crate) use outln;

/// Like `outln!`, for a line that holds a path or a plugin's text. Control characters are escaped.
macro_rules! say {
    ($($part:tt)*) => { $crate::cli::term::outln!("{}", $crate::policy::text::one_line(&format!($($part)*))) };
}
pub(crate) use say;

pub fn write(bytes: impl AsRef<[u8]>) {
    let mut out = io::stdout().lock();
    if let Err(failure) = out.write_all(bytes.as_ref()).and_then(|()| out.flush()) {
        let is_gone = failure.kind() == io::ErrorKind::BrokenPipe;
        if !is_gone {
            error(&anyhow::Error::new(failure).context("cannot write to stdout"));
        }
        crate::home::logs::log::flush();
        std::process::exit(i32::from(!is_gone));
    }
}

/// Prints aligned columns under a heading, or nothing if there are no rows.
pub fn table<const N: usize>(heading: [&str; N], rows: &[[String; N]]) {
    let widths: [usize; N] = std::array::from_fn(|column| {
        let cells = rows
            .iter()
            .map(|row| one_line(&row[column]).chars().count());
        cells.fold(heading[column].len(), usize::max)
    });
    let line = |mut cells: [&str; N]| {
        let padded = |(cell, width)| format!("{:width$}  ", one_line(cell));
        // An empty cell would shift the next ones for a script that splits at spaces.
        for cell in cells[..N - 1].iter_mut().filter(|cell| cell.is_empty()) {
            *cell = "-";
        }
        String::from_iter(cells.into_iter().zip(widths).map(padded))
    };
    if !rows.is_empty() {
        outln!("{}", style(line(heading).trim_end()).dim());
    }
    for row in rows {
        outln!("{}", line(row.each_ref().map(String::as_str)).trim_end());
    }
}

/// Tells the user what happened, on stderr.
pub fn note(text: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

pub fn hint(text: impl fmt::Display) {
    labelled(style("hint:").cyan(), [text]);
}

/// Lines of `text` that start with `hint: ` are shown as hints.
pub fn warning(text: impl fmt::Display) {
    labelled(style("warning:").yellow(), [text]);
}

/// Prints the chain of causes, then each line in them that starts with `hint: `.
pub fn error(error: &anyhow::Error) {
    labelled(style("error:").red(), error.chain());
}

fn labelled(label: StyledObject<&str>, causes: impl IntoIterator<Item = impl ToString>) {
    let (mut said, mut hints) = (Vec::<String>::new(), Vec::new());
    for cause in causes.into_iter().map(|cause| cause.to_string()) {
        let mut parts = cause.split("\nhint: ").map(String::from);
        // Some libraries repeat their source in their own message.
        let is_new = |part: &String| said.last().is_none_or(|last| !last.ends_with(part));
        said.extend(parts.next().filter(is_new));
        hints.extend(parts);
    }
    let (label, text) = (label.bold().for_stderr(), said.join(": "));
    let _ = writeln!(io::stderr(), "{label} {}", printable(&text));
    hints.iter().for_each(hint);
}

/// Whether there is a person to ask.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks for a line of text, and returns it without the space around it.
pub fn ask(question: &str) -> io::Result<String> {
    write!(io::stderr(), "{} ", printable(question))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().into())
}

/// Asks a question whose default answer is no.
pub fn confirm(question: &str) -> anyhow::Result<bool> {
    let answer = ask(&format!("{question} [y/N]"))?.to_lowercase();
    Ok(matches!(answer.as_str(), "y" | "yes"))
}

/// Shows a spinner on a terminal while `work` runs.
pub fn with_spinner<T>(message: &'static str, work: impl FnOnce() -> T) -> T {
    let spinner = ProgressBar::new_spinner().with_message(message);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(120));
    }
    let result = work();
    spinner.finish_and_clear();
    result
}

pub fn local_time(time: jiff::Timestamp) -> impl fmt::Display {
    time.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

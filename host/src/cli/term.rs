//! What commands share: data goes to stdout, everything else to stderr, and colour only to a terminal.

use std::fmt;
use std::io::{self, IsTerminal, Write};

use console::style;

use crate::policy::text::{one_line, printable};

/// Like `println!`, but a reader that has gone away ends the program quietly.
macro_rules! outln {
    () => { $crate::cli::term::write_line(format_args!("")) };
    ($($part:tt)*) => { $crate::cli::term::write_line(format_args!($($part)*)) };
}
pub(crate) use outln;

pub fn write_line(line: fmt::Arguments<'_>) {
    if let Err(failure) = writeln!(io::stdout().lock(), "{line}") {
        let is_gone = failure.kind() == io::ErrorKind::BrokenPipe;
        if !is_gone {
            error(&anyhow::Error::new(failure).context("cannot write to stdout"));
        }
        crate::home::logs::log::flush();
        std::process::exit(i32::from(!is_gone));
    }
}

/// Prints aligned columns. The first row is the heading.
pub fn table<const N: usize>(rows: &[[String; N]]) {
    let width = |column: usize| {
        rows.iter()
            .map(|row| one_line(&row[column]).chars().count())
            .max()
    };
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    for (index, row) in rows.iter().enumerate() {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{:width$}  ", one_line(cell)));
        let line: String = cells.collect();
        let line = style(line.trim_end());
        outln!("{}", if index == 0 { line.dim() } else { line });
    }
}

/// Tells the user what happened, on stderr.
pub fn note(text: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

pub fn hint(text: impl fmt::Display) {
    labelled(style("hint:").cyan(), &text.to_string());
}

/// Lines of `text` that start with `hint: ` are shown as hints.
pub fn warning(text: impl fmt::Display) {
    with_hints(style("warning:").yellow(), [text.to_string()]);
}

/// Prints the chain of causes, then each line in them that starts with `hint: `.
pub fn error(error: &anyhow::Error) {
    with_hints(
        style("error:").red(),
        error.chain().map(ToString::to_string),
    );
}

fn with_hints(label: console::StyledObject<&str>, causes: impl IntoIterator<Item = String>) {
    let (mut said, mut hints) = (Vec::<String>::new(), Vec::new());
    for cause in causes {
        let mut parts = cause.split("\nhint: ").map(String::from);
        // Some libraries repeat their source in their own message.
        said.extend(
            parts
                .next()
                .filter(|part| said.last().is_none_or(|last| !last.ends_with(part))),
        );
        hints.extend(parts);
    }
    labelled(label, &said.join(": "));
    hints.iter().for_each(hint);
}

fn labelled(label: console::StyledObject<&str>, text: &str) {
    let _ = writeln!(
        io::stderr(),
        "{} {}",
        label.bold().for_stderr(),
        printable(text)
    );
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

/// Runs `work` to its end. Tasks that it leaves behind do not delay the exit.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

pub fn local_time(time: jiff::Timestamp) -> impl fmt::Display {
    time.to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string()
}

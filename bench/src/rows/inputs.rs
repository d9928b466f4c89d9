//! Made-up inputs of a given size: text, trees of files, a repository, and a web server.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::service::service_fn;
use hyper::{Request, Response};
use serde_json::{Value, json};

use crate::mock::Mock;
use crate::process::run;

/// Ends each text, so that a reply which holds it was not cut short.
pub const LAST_WORD: &str = "finis";

/// About `bytes` of text, with the line breaks and quotes that JSON must escape.
pub fn prose(bytes: usize) -> String {
    const LINE: &str =
        "The crib lends each tool, \"sharp and clean\", and takes it back at dusk.\n";
    LINE.repeat(bytes.div_ceil(LINE.len())) + LAST_WORD
}

/// Writes `files` small files, `per_folder` to each of the folders d0, d1, …
pub fn tree(root: &Path, files: usize, per_folder: usize) -> Result<()> {
    let text = prose(1000);
    for number in 0..files {
        let folder = root.join(format!("d{}", number / per_folder));
        fs::create_dir_all(&folder)?;
        let own = format!("this is number{number}.\n");
        fs::write(folder.join(format!("f{number}.txt")), own + &text)?;
    }
    Ok(())
}

/// A packed repository. Only the first commit's message has `LAST_WORD`.
pub fn repository(folder: &Path, commits: usize) -> Result<()> {
    let mut stream = String::new();
    for number in 0..commits {
        let message = if number == 0 {
            LAST_WORD
        } else {
            "Edit a file"
        };
        write!(
            stream,
            "commit refs/heads/main\ncommitter Bench <bench@example.com> {} +0000\n\
             data <<END\n{message}\nEND\nM 644 inline f{}.txt\ndata <<END\n{number}\nEND\n",
            1_700_000_000 + number,
            number % 100,
        )?;
    }
    fs::write(folder.join("stream"), stream)?;
    let git = || {
        let mut git = Command::new("git");
        git.current_dir(folder);
        git
    };
    run(git().args(["init", "--initial-branch=main"]))?;
    run(git()
        .arg("fast-import")
        .stdin(File::open(folder.join("stream"))?))
    .map(drop)
}

/// A server on loopback with /text/BYTES, /page/PARAGRAPHS, and Jira's parser and search.
pub fn web() -> Result<Mock> {
    Mock::start(service_fn(answer))
}

async fn answer(request: Request<Incoming>) -> Result<Response<String>> {
    let (head, body) = request.into_parts();
    let (kind, text) = match head.uri.path().rsplit_once('/') {
        Some(("/text", bytes)) => ("text/plain", prose(bytes.parse()?)),
        Some(("/page", paragraphs)) => ("text/html", page(paragraphs.parse()?)),
        Some(("/rest/api/3/jql", "parse")) => {
            body.collect().await?;
            ("application/json", json!({"queries": [{}]}).to_string())
        }
        Some(("/rest/api/3/search", "jql")) => {
            let search = serde_json::from_slice(&body.collect().await?.to_bytes())?;
            ("application/json", issues(&search).to_string())
        }
        _ => bail!("there is nothing at {}", head.uri),
    };
    Ok(Response::builder().header(CONTENT_TYPE, kind).body(text)?)
}

fn page(paragraphs: usize) -> String {
    let paragraph = "<p>The crib lends each <b>tool</b>, sharp and clean, and takes it \
                     <a href='/back'>back</a> at dusk, when the shop is swept.</p>\n";
    let body = paragraph.repeat(paragraphs);
    format!("<!doctype html><title>Crib</title><article>{body}<p>{LAST_WORD}</p></article>")
}

fn issues(search: &Value) -> Value {
    let count = search["maxResults"].as_u64().unwrap_or(0);
    let issue = |number: u64| {
        let fields = json!({"summary": "Sharpen the chisels", "status": {"name": "Open"}});
        json!({"id": number.to_string(), "key": format!("CRIB-{number}"), "fields": fields})
    };
    json!({"isLast": true, "issues": (1..=count).map(issue).collect::<Vec<_>>()})
}

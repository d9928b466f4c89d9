//! What guests do with their grants, and the bundled plugins.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::git;
use super::growth::{Growth, serve_loaded};
use super::inputs::{LAST_WORD, prose, repository, tree, web};
use crate::client::Work;
use crate::home::Home;
use crate::lab::Lab;
use crate::mock::Mock;
use crate::report::Report;

/// Above every result here, so that none is cut into pages.
const WHOLE: usize = 1_000_000;

/// A new folder that `plugin` may `read` or `write`.
fn granted(home: &Home, plugin: &str, access: &str) -> Result<PathBuf> {
    let folder = home.scratch("granted")?;
    home.configure(&format!("[plugins.{plugin}]\n{access} = [{folder:?}]"))?;
    Ok(folder)
}

fn fetch(home: &Home, web: &Mock, path: &str, format: &str) -> Result<Work> {
    home.configure(&format!("[plugins.fetch]\nnet = [{:?}]", web.origin))?;
    let url = format!("{}/{path}", web.origin);
    let arguments = json!({"url": url, "format": format, "max_length": WHOLE});
    Ok(Work::call("fetch_url", arguments, LAST_WORD))
}

pub fn access(lab: &Lab, report: &mut Report) -> Result<()> {
    let title = "Files and HTTP from a guest";
    let mut table = Growth { lab, report, title };
    let read = |home: &Home, files: usize, bytes: usize| {
        let folder = granted(home, "wide", "read")?;
        for number in 0..files {
            fs::write(folder.join(number.to_string()), vec![b'x'; bytes])?;
        }
        let total = (files * bytes).to_string();
        Ok(Work::exact("wide_read", json!({"folder": folder}), &total))
    };
    let write = |folder: PathBuf, files: usize, bytes: usize| {
        let arguments = json!({"folder": folder, "files": files, "bytes": bytes});
        Ok(Work::exact("wide_write", arguments, "done"))
    };
    table.measure("wide", "read N files of 1 kB", 1, |home, files| {
        read(home, files, 1000)
    })?;
    table.measure("wide", "read N files of 1 kB", 1000, |home, files| {
        read(home, files, 1000)
    })?;
    table.measure("wide", "read a file of N MB", 5, |home, size| {
        read(home, 1, size * 1_000_000)
    })?;
    table.measure("wide", "write N files of 1 kB", 100, |home, files| {
        write(granted(home, "wide", "write")?, files, 1000)
    })?;
    table.measure("wide", "write a file of N MB", 5, |home, size| {
        write(granted(home, "wide", "write")?, 1, size * 1_000_000)
    })?;
    for folder in ["/data", "/tmp"] {
        let label = format!("write N files in `{folder}`");
        table.measure("wide", &label, 10, |_, files| {
            write(folder.into(), files, 1000)
        })?;
    }
    let web = web()?;
    for size in [1, 90] {
        table.measure("fetch", "GET N kB on loopback", size, |home, size| {
            fetch(home, &web, &format!("text/{}", size * 1000), "raw")
        })?;
    }
    Ok(())
}

pub fn plugins(lab: &Lab, report: &mut Report) -> Result<()> {
    small_calls(lab, report)?;
    let title = "Bundled plugins";
    let mut table = Growth { lab, report, title };
    table.measure("calc", "`calc`: a sum of N terms", 10, |_, terms| {
        let arguments = json!({"expression": vec!["1"; terms].join(" + ")});
        Ok(Work::call("calc_evaluate", arguments, &terms.to_string()))
    })?;
    table.measure(
        "files",
        "`files`: search the text of N files",
        lab.size(2000),
        |home, files| {
            let root = granted(home, "files", "read")?;
            tree(&root, files, 50)?;
            let arguments = json!({"path": root, "pattern": format!("number{}", files - 1)});
            Ok(Work::call(
                "files_search_content",
                arguments,
                &format!("f{}.txt", files - 1),
            ))
        },
    )?;
    table.measure("files", "`files`: write N kB", 100, |home, size| {
        let path = granted(home, "files", "write")?.join("written.txt");
        let arguments = json!({"path": path, "content": prose(size * 1000)});
        Ok(Work::call("files_write_file", arguments, "written.txt"))
    })?;
    file_trees(&mut table)?;
    date_arithmetic(&mut table)?;
    git::measure(&mut table)?;
    super::postgres::measure(&mut table)?;
    super::documents::measure(&mut table)?;
    super::sqlite::measure(&mut table)?;
    let web = web()?;
    table.measure(
        "fetch",
        "`fetch`: a page of N paragraphs",
        200,
        |home, size| fetch(home, &web, &format!("page/{size}"), "markdown"),
    )?;
    table.measure(
        "fetch",
        "`fetch`: convert a CSV file of N rows",
        1000,
        |home, rows| {
            let path = granted(home, "fetch", "read")?.join("rows.csv");
            fs::write(
                &path,
                format!("tool,count\n{}{LAST_WORD},0\n", "chisel,12\n".repeat(rows)),
            )?;
            let arguments =
                json!({"uri": format!("file://{}", path.display()), "max_length": WHOLE});
            Ok(Work::call(
                "fetch_convert_to_markdown",
                arguments,
                LAST_WORD,
            ))
        },
    )?;
    table.measure(
        "sqlite",
        "`sqlite`: sum N rows",
        lab.size(100_000),
        |home, rows| {
            let sql = |tool, sql: &str, fragment: &str| {
                Work::call(
                    tool,
                    json!({"database": "/data/bench.db", "sql": sql}),
                    fragment,
                )
            };
            let create = format!(
                "create table t as with recursive n(i) as \
             (select 1 union all select i + 1 from n where i < {rows}) select i from n"
            );
            serve_loaded(home)?.time(&sql("sqlite_execute", &create, ""))?;
            let sum = (rows * (rows + 1) / 2).to_string();
            Ok(sql("sqlite_query", "select sum(i) from t", &sum))
        },
    )?;
    table.measure(
        "git",
        "`git`: search the log of N commits",
        lab.size(1000),
        |home, commits| {
            let folder = granted(home, "git", "read")?;
            repository(&folder, commits)?;
            Ok(Work::call(
                "git_log",
                json!({"repo": folder, "message": "fini"}),
                LAST_WORD,
            ))
        },
    )?;
    table.measure(
        "jira",
        "`jira`: a page of N issues, from a mock",
        10,
        |home, issues| {
            let origin = &web.origin;
            home.configure(&format!(
                "[plugins.jira]\nnet = ['{origin}']\nenv.JIRA_URL = '{origin}'"
            ))?;
            let arguments = json!({"jql": "project = CRIB", "max_results": issues});
            Ok(Work::call(
                "jira_search",
                arguments,
                &format!("CRIB-{issues}"),
            ))
        },
    )
}

fn file_trees(table: &mut Growth) -> Result<()> {
    let size = table.lab.size(200);
    table.measure_with_reset(
        "files",
        "`files`: copy N files",
        size,
        |home, files| {
            let root = granted(home, "files", "write")?;
            tree(&root.join("old"), files, 50)?;
            let arguments = json!({"source": root.join("old"), "destination": root.join("new")});
            Ok(Work::call(
                "files_copy",
                arguments,
                &format!("Copied {files} file"),
            ))
        },
        |home, _| Ok(fs::remove_dir_all(home.scratch("granted/new")?)?),
    )?;
    table.measure_with_reset(
        "files",
        "`files`: delete N files",
        size,
        |home, files| {
            let path = granted(home, "files", "write")?.join("old");
            let arguments = json!({"path": path, "recursive": true});
            Ok(Work::call(
                "files_delete",
                arguments,
                &format!(": {files} file"),
            ))
        },
        |home, files| tree(&home.scratch("granted/old")?, files, 50),
    )
}

fn date_arithmetic(table: &mut Growth) -> Result<()> {
    let zone = "Europe/Paris";
    table.measure("time", "`time`: add N years", 100, |_, years| {
        let duration = format!("{years} years");
        let arguments = json!({"time": "2000-01-31", "duration": duration, "timezone": zone});
        Ok(Work::call(
            "time_add",
            arguments,
            &format!("{}-01-31", 2000 + years),
        ))
    })?;
    table.measure(
        "time",
        "`time`: between dates N years apart",
        100,
        |_, years| {
            let to = format!("{}-01-31", 2000 + years);
            let arguments = json!({"from": "2000-01-31", "to": to, "timezone": zone});
            Ok(Work::call(
                "time_between",
                arguments,
                &format!("{years} years"),
            ))
        },
    )
}

/// The tools whose input has no size.
fn small_calls(lab: &Lab, report: &mut Report) -> Result<()> {
    let convert = json!({"time": "2030-01-01T12:00", "from": "UTC", "to": "Asia/Tokyo"});
    let calls = [
        (
            "time",
            "time_now",
            json!({"timezone": "Europe/Paris"}),
            "Europe/Paris",
        ),
        ("time", "time_convert", convert, "21:00"),
        ("sysinfo", "sysinfo_memory", json!({}), "total_bytes"),
    ];
    for (plugin, tool, arguments, fragment) in calls {
        let home = lab.home(&[plugin])?;
        home.configure("[plugins.sysinfo]\nread = ['/proc/meminfo']")?;
        let work = Work::call(tool, arguments, fragment);
        let time = serve_loaded(&home)?.median(&work, lab.budget.scaled(0.1))?;
        report.figure("Bundled plugins, fixed work", &format!("`{tool}`"), time);
    }
    Ok(())
}

//! A Jupyter notebook's cells, with what they printed.

use serde_json::Value;
use toolcrib_sdk::{Error, Result, bail};

use crate::document::fenced;

pub fn markdown(json: &str) -> Result<String> {
    let notebook: Value = serde_json::from_str(json)
        .map_err(|error| Error::from(error).context("the notebook is damaged"))?;
    let Some(cells) = notebook["cells"].as_array() else {
        bail!("the notebook has no `cells`: only format 4 is read");
    };
    let metadata = &notebook["metadata"];
    let language = (metadata["language_info"]["name"].as_str())
        .or(metadata["kernelspec"]["language"].as_str())
        .filter(|name| !name.contains(['`', '\n', '\r']))
        .unwrap_or("");
    let mut blocks = Vec::new();
    for cell in cells {
        let source = text(&cell["source"]);
        match cell["cell_type"].as_str() {
            _ if source.trim().is_empty() => {}
            Some("markdown") => blocks.push(source.trim_end().into()),
            Some("code") => blocks.push(fenced(language, &source)),
            _ => blocks.push(fenced("", &source)),
        }
        blocks.extend(cell["outputs"].as_array().into_iter().flatten().map(output));
    }
    Ok(blocks.join("\n\n"))
}

/// The format allows a string or a list of lines.
fn text(value: &Value) -> String {
    match value {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        _ => value.as_str().unwrap_or("").into(),
    }
}

fn output(output: &Value) -> String {
    let data = &output["data"];
    let types = || data.as_object().into_iter().flat_map(|data| data.keys());
    let printed = match output["output_type"].as_str() {
        Some("stream") => text(&output["text"]),
        Some("error") => format!("{}: {}", text(&output["ename"]), text(&output["evalue"])),
        _ if types().any(|it| it.starts_with("image/")) => "[A picture.]".into(),
        // Plain text may only name the object that these two show.
        _ => (["text/markdown", "text/latex", "text/plain", "text/html"].iter())
            .find_map(|key| data.get(key))
            .map_or_else(|| "[No text.]".into(), text),
    };
    fenced("output", &printed)
}

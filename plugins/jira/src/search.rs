//! Searching with JQL.

use toolcrib_sdk::{Result, Value, data, json};

use crate::api::Site;
use crate::issue::{SUMMARY_FIELDS, Summary, each};
use crate::page::{PAGE_BYTES, fitting};

#[data(output)]
pub struct Found {
    issues: Vec<Summary>,
    // Null on the last page.
    next_page_token: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub fn page(site: &Site, jql: &str, max_results: u32, token: Option<&str>) -> Result<Found> {
    let mut query = json!({"jql": jql, "maxResults": max_results, "fields": SUMMARY_FIELDS});
    let mut warnings = Vec::new();
    match token.filter(|token| !token.is_empty()) {
        Some(token) => query["nextPageToken"] = token.into(),
        None => warnings = site.check_query(jql)?,
    }
    let ask = |query: &Value| -> Result<(Vec<Summary>, Value)> {
        let page = site.post("search/jql", query)?;
        let issues = each(&page["issues"]).map(|issue| Summary::of(issue, site));
        Ok((issues.collect(), page))
    };
    let (mut issues, mut page) = ask(&query)?;
    let room = fitting(&issues, PAGE_BYTES).max(1);
    if room < issues.len() {
        // Only Jira can make the token that leads on from a shorter page.
        query["maxResults"] = room.into();
        (issues, page) = ask(&query)?;
    }
    if issues.is_empty() {
        site.require_login()?;
    }
    let token = page["nextPageToken"]
        .as_str()
        .filter(|_| page["isLast"] != Value::Bool(true));
    Ok(Found {
        issues,
        next_page_token: token.map(str::to_owned),
        warnings,
    })
}

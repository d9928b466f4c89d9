//! Jira Cloud, through version 3 of its REST API.

mod api;
mod document;
mod issue;
mod page;
mod search;

/// Search and read issues in Jira Cloud.
#[toolcrib_sdk::plugin(
    need(env = "JIRA_URL", "the site, such as https://acme.atlassian.net"),
    need(net, "the same site"),
    need(basic_auth, "EMAIL:API_TOKEN for that site")
)]
mod jira {
    use toolcrib_sdk::{Context, Output, Result};

    use crate::api::Site;
    use crate::issue::{self, Comments, Details, Field};
    use crate::page::PAGE_BYTES;
    use crate::search::{self, Found};

    /// Search issues, for their main fields. For more, repeat with the result's `next_page_token`.
    #[tool(read_only, open_world)]
    fn search(
        context: &Context,
        /// Needs a condition, not just ORDER BY
        jql: &str,
        #[arg(default = 25)]
        #[schemars(range(min = 1, max = 100))]
        max_results: u32,
        next_page_token: Option<&str>,
    ) -> Result<Found> {
        search::page(
            &Site::configured(context)?,
            jql,
            max_results,
            next_page_token,
        )
    }

    /// Get an issue, such as ABC-123, with its newest comments.
    #[tool(read_only, open_world)]
    fn get_issue(
        context: &Context,
        key: &str,
        #[arg(default = 0)] description_start: usize,
        /// Only this field, such as one in `fields_left_out`
        field: Option<&str>,
    ) -> Result<Output> {
        let site = Site::configured(context)?;
        let key = issue::key(key)?;
        let found = site.get(&format!("issue/{key}?expand=names"))?;
        if let Some(field) = field.map(str::trim).filter(|field| !field.is_empty()) {
            return Output::json(&Field::of(&found, field, description_start)?);
        }
        let comments = Comments::fetch(&site, &key, 0, 0)?;
        Output::json(&Details::of(&found, &site, description_start, comments))
    }

    /// Get an issue's older comments. Pass `next_start` as `start`.
    #[tool(read_only, open_world)]
    fn get_comments(
        context: &Context,
        key: &str,
        #[arg(default = 0)] start: u64,
        #[arg(default = 0)] body_start: usize,
    ) -> Result<Comments> {
        let site = Site::configured(context)?;
        let mut comments = Comments::fetch(&site, &issue::key(key)?, start, body_start)?;
        // One always fits, so that paging gets on.
        comments.keep(start, PAGE_BYTES, 1);
        Ok(comments)
    }
}

//! Git repositories, with no git command and no whole pack in memory.

mod blame;
mod config;
mod diff;
mod grep;
mod history;
mod log;
mod page;
mod refs;
mod repository;
mod show;
mod status;
mod store;
mod untracked;
mod write;

/// Models write "" for an option that they do not want.
fn given(option: Option<&str>) -> Option<&str> {
    option.filter(|text| !text.is_empty())
}

/// Read git repositories, and stage, commit and switch branches in them.
#[toolcrib_sdk::plugin(need(
    read,
    "the repositories to read; a write grant also lets it commit and switch branches"
))]
mod git {
    use toolcrib_sdk::{Error, Result};

    use super::log::{self, Filter, Log};
    use super::page::{self, Page};
    use super::refs::{self, Refs};
    use super::repository::Repository;
    use super::{blame, diff, given, grep, show, status, write};

    /// List commits, newest first. Pass `next_offset` as `offset` for more. In all git tools, `repo` is an absolute path, optional if one folder is granted, and `path` is a file or folder from its top.
    #[tool(read_only, open_world = false)]
    #[allow(clippy::too_many_arguments)]
    fn log(
        repo: Option<&str>,
        /// Or a range: v1..main
        #[arg(default = "HEAD")]
        revision: &str,
        /// Substring
        author: Option<&str>,
        /// Substring
        message: Option<&str>,
        /// Text added or removed (-S)
        changed_text: Option<&str>,
        path: Option<&str>,
        /// Follow `path` through renames
        follow: Option<bool>,
        /// 2026-03-01, RFC 3339 or `2 weeks ago`
        since: Option<&str>,
        until: Option<&str>,
        #[arg(default = 30)]
        #[schemars(range(min = 1, max = 10_000))]
        limit: u32,
        offset: Option<u32>,
        max_bytes: Option<usize>,
    ) -> Result<Log> {
        let [repo, author, message, since, until] =
            [repo, author, message, since, until].map(given);
        let repository = Repository::open(repo)?;
        let mut filter = Filter::new(author, message, repository.inner_path(path)?, since, until)?;
        filter.changed_text = given(changed_text).map(str::to_owned);
        filter.follows = follow == Some(true);
        let (offset, size) = (offset.unwrap_or(0), page::size(max_bytes));
        log::log(&repository, revision, &filter, limit, offset, size)
    }

    /// Show a commit and its patch, or a file or folder as it was.
    #[tool(read_only, open_world = false)]
    fn show(
        repo: Option<&str>,
        /// A commit, or COMMIT:PATH
        #[arg(default = "HEAD")]
        revision: &str,
        /// Limits the patch
        path: Option<&str>,
        /// Line counts only
        stat: Option<bool>,
        offset: Option<usize>,
        max_bytes: Option<usize>,
    ) -> Result<String> {
        let repository = Repository::open(given(repo))?;
        let options = diff::Options {
            path: repository.inner_path(path)?,
            stat: stat == Some(true),
            context: 3,
        };
        let mut page = Page::new(offset, max_bytes);
        show::show(&repository, revision, &options, &mut page)?;
        page.finish("The file is empty.")
    }

    /// Like git diff; unstaged changes by default. Cannot see an unstaged chmod.
    #[tool(read_only, open_world = false)]
    #[allow(clippy::too_many_arguments)]
    fn diff(
        repo: Option<&str>,
        /// A commit, A..B or A...B
        from: Option<&str>,
        /// A commit; the working files by default
        to: Option<&str>,
        staged: Option<bool>,
        path: Option<&str>,
        /// Line counts only
        stat: Option<bool>,
        #[arg(default = 3)]
        #[schemars(range(max = 10_000))]
        context: u32,
        offset: Option<usize>,
        max_bytes: Option<usize>,
    ) -> Result<String> {
        let ([repo, from, to], staged) = ([repo, from, to].map(given), staged == Some(true));
        if to.is_some() && (staged || from.is_none()) {
            let cause = "`to` needs `from`, and does not go with `staged`";
            return Err(Error::invalid_arguments(cause));
        }
        let repository = Repository::open(repo)?;
        let options = diff::Options {
            path: repository.inner_path(path)?,
            stat: stat == Some(true),
            context,
        };
        let mut page = Page::new(offset, max_bytes);
        let (old, new) = diff::Side::pair(&repository, from, to, staged)?;
        diff::write(&repository, old, new, &options, &mut page)?;
        let tracks_modes = repository.config.tracks_modes();
        page.finish(match new == diff::Side::WorkingFiles && tracks_modes {
            true => "No differences. A changed executable bit cannot be seen until it is staged.",
            false => "No differences.",
        })
    }

    /// Like git status --short --branch. Cannot see an unstaged chmod.
    #[tool(read_only, open_world = false)]
    fn status(
        repo: Option<&str>,
        path: Option<&str>,
        /// List the files in untracked folders
        all_untracked: Option<bool>,
        offset: Option<usize>,
        max_bytes: Option<usize>,
    ) -> Result<String> {
        let repository = Repository::open(given(repo))?;
        let (path, mut page) = (repository.inner_path(path)?, Page::new(offset, max_bytes));
        status::write(&repository, &path, all_untracked == Some(true), &mut page)?;
        page.finish("")
    }

    /// Show a file's lines under the commits that last changed them.
    #[tool(read_only, open_world = false)]
    fn blame(
        repo: Option<&str>,
        path: &str,
        start_line: Option<u32>,
        end_line: Option<u32>,
        /// The working file by default
        revision: Option<&str>,
        max_bytes: Option<usize>,
    ) -> Result<String> {
        let repository = Repository::open(given(repo))?;
        let (path, size) = (repository.inner_path(Some(path))?, page::size(max_bytes));
        blame::blame(
            &repository,
            given(revision),
            &path,
            (start_line, end_line),
            size,
        )
    }

    /// Search the files of a commit with a regex.
    #[tool(read_only, open_world = false)]
    #[allow(clippy::too_many_arguments)]
    fn grep(
        repo: Option<&str>,
        pattern: &str,
        #[arg(default = "HEAD")] revision: &str,
        path: Option<&str>,
        literal: Option<bool>,
        ignore_case: Option<bool>,
        offset: Option<usize>,
        max_bytes: Option<usize>,
    ) -> Result<String> {
        let regex = grep::compile(pattern, literal == Some(true), ignore_case == Some(true))?;
        let repository = Repository::open(given(repo))?;
        let (path, mut page) = (repository.inner_path(path)?, Page::new(offset, max_bytes));
        grep::search(&repository, revision, &path, &regex, &mut page)?;
        page.finish("No matches.")
    }

    /// List branches and tags, and the current branch.
    #[tool(read_only, open_world = false)]
    fn refs(
        repo: Option<&str>,
        /// Substring
        matching: Option<&str>,
        /// A commit
        contains: Option<&str>,
        not_contains: Option<&str>,
        max_bytes: Option<usize>,
    ) -> Result<Refs> {
        let repository = Repository::open(given(repo))?;
        refs::list(
            &repository,
            matching.unwrap_or_default(),
            [contains, not_contains].map(given),
            page::size(max_bytes),
        )
    }

    /// Stage files or folders, and removals.
    #[tool(destructive = false, open_world = false)]
    fn add(
        repo: Option<&str>,
        paths: Vec<String>,
        /// Sets the staged mode
        executable: Option<bool>,
    ) -> Result<String> {
        write::stage::add(&write::open(given(repo))?, &paths, executable)
    }

    /// Unstage files or folders (git reset). Working files stay.
    #[tool(destructive = false, open_world = false)]
    fn unstage(repo: Option<&str>, paths: Vec<String>) -> Result<String> {
        write::stage::unstage(&write::open(given(repo))?, &paths)
    }

    /// Commit what is staged. Runs no hook.
    #[tool(destructive = false, open_world = false)]
    fn commit(repo: Option<&str>, message: &str) -> Result<String> {
        write::commit::commit(&write::open(given(repo))?, message)
    }

    /// Make a branch, without switching to it.
    #[tool(destructive = false, open_world = false)]
    fn create_branch(
        repo: Option<&str>,
        branch: &str,
        #[arg(default = "HEAD")] start: &str,
    ) -> Result<String> {
        let start = given(Some(start)).unwrap_or("HEAD");
        write::branch::create(&write::open(given(repo))?, branch, start)
    }

    /// Switch to a local branch. Never overwrites uncommitted work.
    #[tool(destructive = false, open_world = false)]
    fn switch(repo: Option<&str>, branch: &str) -> Result<String> {
        write::branch::switch(&write::open(given(repo))?, branch)
    }
}

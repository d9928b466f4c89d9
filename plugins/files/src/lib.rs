//! Files and folders, under the tool names and arguments of the official filesystem server.

mod bound;
mod copy;
mod delete;
mod disk;
mod edit;
mod encoding;
mod glob;
mod grep;
mod list;
mod long_lines;
mod near;
mod options;
mod paths;
mod read;
mod resources;
mod tally;
mod walk;
mod write;

/// Read, search and edit files in the granted folders.
#[toolcrib_sdk::plugin(need(
    read,
    "the folders or files to read and search; a write grant also lets it change them"
))]
mod files {
    use toolcrib_sdk::{Content, Contents, Output, Page, Result};

    use crate::bound::{Lines, Room};
    use crate::edit::Edit;
    use crate::list::{Scope, SortBy};
    use crate::options::{Count, given, number, positive};
    use crate::paths::Grants;
    use crate::{copy, delete, edit, grep, list, read, resources, write};

    // Every conversation pays for these descriptions, so they say only what a name does not. A
    // result that is cut explains `offset` and `maxBytes`, and an error explains `encoding`.

    /// Read text. Any path is absolute, ~/… or relative to an allowed directory.
    #[tool(read_only, open_world = false)]
    #[allow(clippy::too_many_arguments, reason = "they are the tool's arguments")]
    fn read_text_file(
        path: &str,
        /// First N lines
        head: Option<Count>,
        /// Last N lines
        tail: Option<Count>,
        /// From 1; combines with head
        #[arg(name = "startLine")]
        start_line: Option<Count>,
        /// Inclusive
        #[arg(name = "endLine")]
        end_line: Option<Count>,
        #[arg(name = "lineNumbers")] line_numbers: Option<bool>,
        /// In bytes
        offset: Option<Count>,
        #[arg(name = "maxBytes")] max_bytes: Option<Count>,
        encoding: Option<&str>,
    ) -> Result<Output> {
        let part = read::Part {
            head: positive(&head),
            tail: positive(&tail),
            start_line: positive(&start_line),
            end_line: positive(&end_line),
            offset: offset.map_or(0, |offset| offset.0),
            is_numbered: line_numbers == Some(true),
        };
        let path = Grants::get().to_read(path)?;
        read::text(&path, part, given(encoding), Room(number(&max_bytes)))
    }

    /// Old name of read_text_file.
    #[tool(read_only, open_world = false)]
    fn read_file(path: &str, head: Option<Count>, tail: Option<Count>) -> Result<Output> {
        read_text_file(path, head, tail, None, None, None, None, None, None)
    }

    /// Read an image, sound or binary file.
    #[tool(read_only, open_world = false)]
    fn read_media_file(path: &str) -> Result<Content> {
        resources::media(&Grants::get().to_read(path)?)
    }

    /// Read several text files.
    #[tool(read_only, open_world = false)]
    fn read_multiple_files(
        #[schemars(length(min = 1))] paths: &[String],
        #[arg(name = "maxBytes")] max_bytes: Option<Count>,
    ) -> Output {
        read::many(&Grants::get(), paths, Room(number(&max_bytes)))
    }

    /// Create or overwrite a text file.
    #[tool(destructive, idempotent, read_only = false, open_world = false)]
    fn write_file(path: &str, content: &str, encoding: Option<&str>) -> Result<String> {
        let kept = write::text(&Grants::get().to_write(path)?, content, given(encoding))?;
        Ok(format!("Successfully wrote to {path}{kept}"))
    }

    /// Apply edits in order, all or none. oldText must be unique, unless replaceAll.
    #[tool(destructive, read_only = false, open_world = false)]
    fn edit_file(
        path: &str,
        edits: &[Edit],
        #[arg(name = "dryRun")] dry_run: Option<bool>,
        encoding: Option<&str>,
    ) -> Result<String> {
        let (grants, dry_run) = (Grants::get(), dry_run == Some(true));
        let path = if dry_run {
            grants.to_read(path)
        } else {
            grants.to_write(path)
        }?;
        edit::file(&path, edits, dry_run, given(encoding))
    }

    /// Like mkdir -p.
    #[tool(destructive = false, idempotent, read_only = false, open_world = false)]
    fn create_directory(path: &str) -> Result<String> {
        write::folder(&Grants::get().to_write(path)?)?;
        Ok(format!("Successfully created directory {path}"))
    }

    /// Move or rename. Never overwrites.
    #[tool(destructive, read_only = false, open_world = false)]
    fn move_file(source: &str, destination: &str) -> Result<String> {
        let grants = Grants::get();
        write::rename(&grants.to_write(source)?, &grants.to_write(destination)?)?;
        Ok(format!("Successfully moved {source} to {destination}"))
    }

    /// Copy a file or directory to a new path. Never overwrites.
    #[tool(destructive = false, read_only = false, open_world = false)]
    fn copy(source: &str, destination: &str) -> Result<String> {
        let grants = Grants::get();
        copy::path(&grants.to_read(source)?, &grants.to_write(destination)?)
    }

    /// Delete a file, symlink or directory for good.
    #[tool(destructive, read_only = false, open_world = false)]
    fn delete(path: &str, recursive: Option<bool>) -> Result<String> {
        let grants = Grants::get();
        delete::path(&grants, &grants.to_write(path)?, recursive == Some(true))
    }

    /// List a directory.
    #[tool(read_only, open_world = false)]
    fn list_directory(
        path: &str,
        offset: Option<Count>,
        #[arg(name = "maxBytes")] max_bytes: Option<Count>,
    ) -> Result<Output> {
        list::names(
            &Grants::get().to_read(path)?,
            Lines::new(number(&offset), number(&max_bytes)),
        )
    }

    /// List with sizes.
    #[tool(read_only, open_world = false)]
    fn list_directory_with_sizes(
        path: &str,
        #[arg(name = "sortBy")] sort_by: Option<SortBy>,
        offset: Option<Count>,
        #[arg(name = "maxBytes")] max_bytes: Option<Count>,
    ) -> Result<Output> {
        let lines = Lines::new(number(&offset), number(&max_bytes));
        list::sizes(
            &Grants::get().to_read(path)?,
            sort_by.unwrap_or(SortBy::Name),
            lines,
        )
    }

    /// List recursively, as JSON. Skips what git ignores.
    #[tool(read_only, open_world = false)]
    fn directory_tree(
        path: &str,
        #[arg(name = "excludePatterns")] exclude: Option<Vec<String>>,
        #[arg(name = "maxDepth")]
        #[schemars(range(min = 1))]
        max_depth: Option<usize>,
        #[arg(name = "includeIgnored")] include_ignored: Option<bool>,
        limit: Option<Count>,
        #[arg(name = "maxBytes")] max_bytes: Option<Count>,
    ) -> Result<Output> {
        let scope = Scope::new(path, exclude, include_ignored)?;
        list::tree(
            &scope,
            max_depth,
            positive(&limit),
            Room(number(&max_bytes)),
        )
    }

    /// Find paths by glob: *.md directly in path, **/*.md at any depth. Skips what git ignores.
    #[tool(read_only, open_world = false)]
    fn search_files(
        path: &str,
        pattern: &str,
        #[arg(name = "excludePatterns")] exclude: Option<Vec<String>>,
        #[arg(name = "includeIgnored")] include_ignored: Option<bool>,
        limit: Option<Count>,
        offset: Option<Count>,
        #[arg(name = "maxBytes")] max_bytes: Option<Count>,
    ) -> Result<Output> {
        let scope = Scope::new(path, exclude, include_ignored)?;
        let lines = Lines::new(number(&offset), number(&max_bytes));
        list::search(&scope, pattern, lines.limited(positive(&limit)))
    }

    /// Grep a file or directory for a regex. Skips what git ignores.
    #[tool(read_only, open_world = false)]
    fn search_content(#[arg(all)] search: grep::Search) -> Result<Output> {
        grep::search(&Grants::get(), &search)
    }

    /// Get size, times and type.
    #[tool(read_only, open_world = false)]
    fn get_file_info(path: &str) -> Result<String> {
        list::info(&Grants::get().to_read(path)?)
    }

    /// List the usable paths.
    #[tool(read_only, open_world = false)]
    fn list_allowed_directories() -> String {
        Grants::get().describe()
    }

    /// A granted file, or the listing of a granted directory.
    #[resource("file://{+path}")]
    fn file(uri: &str, path: &str) -> Result<Contents> {
        resources::read(
            uri,
            &Grants::get().to_read(path.trim_start_matches("localhost"))?,
        )
    }

    #[list_resources]
    fn list_files(cursor: Option<&str>) -> Result<Page> {
        resources::page(&Grants::get(), cursor)
    }

    #[complete(template = "file://{+path}", argument = "path")]
    fn complete_path(typed: &str) -> Vec<String> {
        resources::complete(&Grants::get(), typed)
    }
}

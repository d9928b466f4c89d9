//! Lists commits, with the filters and the simplification of `git log`.

mod follow;
mod pickaxe;

use std::collections::HashSet;

use gix_hash::ObjectId;
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use toolcrib_sdk::{Error, Result, data};

use self::follow::Follow;
use self::pickaxe::Pickaxe;
use crate::diff::{self, Change};
use crate::history::{Commit, Details, Walk, ancestry, mailmap};
use crate::page::json_size;
use crate::refs;
use crate::repository::Repository;
use crate::store::{Item, LARGEST_OBJECT};

const LONGEST_SUBJECT: usize = 500;

/// The commits that a revision such as `a..b` covers.
#[derive(Default)]
struct Range {
    tips: Vec<ObjectId>,
    excluded: HashSet<ObjectId>,
    /// The excluded commit that was named.
    bottom: Option<ObjectId>,
}

impl Range {
    fn parse(repository: &Repository, revision: &str) -> Result<Self> {
        let commit = |name| refs::commit(repository, name);
        let mut range = Self::default();
        if let Some((one, other)) = revision.split_once("...") {
            let (one, other) = (commit(one)?, commit(other)?);
            range.tips = vec![one, other];
            range.excluded = &ancestry(repository, one)? & &ancestry(repository, other)?;
        } else if let Some((bottom, tip)) = revision.split_once("..") {
            range.tips = vec![commit(tip)?];
            range.excluded = ancestry(repository, *range.bottom.insert(commit(bottom)?))?;
        } else {
            range.tips = vec![commit(revision)?];
        }
        Ok(range)
    }

    /// Whether a commit changed `path`, and the parents whose history can explain its state.
    /// As in git, a merge that took the path whole from one parent leads only to that parent.
    fn simplify<'c>(
        &self,
        repository: &Repository,
        commit: &'c Commit,
        path: &str,
    ) -> Result<(bool, &'c [ObjectId])> {
        let state = |tree| repository.store.lookup(tree, path);
        let now = state(commit.tree)?;
        let mut changed = commit.parents.is_empty() && now.is_some();
        for parent in &commit.parents {
            if state(Commit::read(repository, *parent)?.tree)? != now {
                changed = true;
            } else if !self.excluded.contains(parent) || self.bottom == Some(*parent) {
                return Ok((false, std::slice::from_ref(parent)));
            }
        }
        Ok((changed, &commit.parents))
    }
}

pub struct Filter {
    pub changed_text: Option<String>,
    pub follows: bool,
    author: Option<String>,
    message: Option<String>,
    path: String,
    since: i64,
    until: i64,
}

impl Filter {
    pub fn new(
        author: Option<&str>,
        message: Option<&str>,
        path: String,
        since: Option<&str>,
        until: Option<&str>,
    ) -> Result<Self> {
        Ok(Self {
            changed_text: None,
            follows: false,
            author: author.map(str::to_lowercase),
            message: message.map(str::to_lowercase),
            path,
            since: since.map_or(Ok(i64::MIN), |text| moment(text, Time::MIN))?,
            until: until.map_or(Ok(i64::MAX), |text| moment(text, Time::MAX))?,
        })
    }

    fn matches(&self, details: &Details) -> bool {
        let holds = |text: &str, part: &Option<String>| {
            (part.as_ref()).is_none_or(|part| text.to_lowercase().contains(part))
        };
        holds(&details.author, &self.author) && holds(&details.message, &self.message)
    }
}

pub fn zone() -> TimeZone {
    // The default database would first look for zone files, which no grant covers.
    let zone = TimeZoneDatabase::bundled().get(&toolcrib_sdk::time_zone());
    zone.unwrap_or(TimeZone::UTC)
}

/// A bare date means `time_of_day` in the user's zone. Git would take the present time of day.
fn moment(text: &str, time_of_day: Time) -> Result<i64> {
    let invalid = || {
        Error::invalid_arguments(format!(
            "{text:?} is not a clear date; write it as 2026-03-01, 2026-03-01T12:00:00Z or 2 weeks ago"
        ))
    };
    let text = text.trim();
    let zone = zone();
    let day = Date::strptime("%Y-%m-%d", text).map(|date| date.to_datetime(time_of_day));
    if let Ok(instant) = text.parse::<Timestamp>() {
        Ok(instant.as_second())
    } else if let Ok(local) = day.or_else(|_| text.parse()) {
        Ok(zone.to_timestamp(local)?.as_second())
    } else if text.contains(char::is_alphabetic) {
        let now = Timestamp::now().to_zoned_datetime(zone);
        let parsed = gix_date::parse(text, Some(now));
        Ok(parsed.map_err(|_| invalid())?.seconds)
    } else {
        // Such as 01/02/2026, which has two meanings.
        Err(invalid())
    }
}

#[data(output)]
pub struct Log {
    commits: Vec<Summary>,
    // Present when there are more commits: pass it as `offset` to get them.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_offset: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[data(output)]
struct Summary {
    id: String,
    // `Name <email>`
    author: String,
    // When it was authored, in the author's time zone.
    date: String,
    // The message's first paragraph. The show tool gives all of it.
    subject: String,
}

pub fn log(
    repository: &Repository,
    revision: &str,
    filter: &Filter,
    limit: u32,
    offset: u32,
    page_size: usize,
) -> Result<Log> {
    let (range, mailmap) = (Range::parse(repository, revision)?, mailmap(repository)?);
    let mut walk = Walk::new(repository, &range.tips, range.excluded.clone())?;
    let (mut commits, mut matched, mut size) = (Vec::new(), 0, 0);
    if filter.follows
        && let Some(&tip) = range.tips.first()
    {
        let found = repository
            .store
            .lookup(Commit::read(repository, tip)?.tree, &filter.path)?;
        if found.is_some_and(|item| item.kind() == Item::FOLDER) {
            return Err(Error::invalid_arguments(
                "`follow` needs the `path` of one file",
            ));
        }
    }
    let mut pickaxe = filter.changed_text.as_deref().map(Pickaxe::new);
    let (mut follow, mut next_offset) = (Follow::default(), None);
    while let Some(commit) = walk.pop().filter(|commit| commit.time >= filter.since) {
        let mut followed = None;
        let changed = if filter.follows {
            let parents;
            (followed, parents) = follow.step(repository, &commit, &filter.path)?;
            walk.add(&parents)?;
            followed.is_some()
        } else {
            let (changed, parents) = match filter.path.as_str() {
                "" => (true, &commit.parents[..]),
                path => range.simplify(repository, &commit, path)?,
            };
            walk.add(parents)?;
            changed
        };
        if !changed || commit.time > filter.until {
            continue;
        }
        let details = commit.details(&mailmap)?;
        if !filter.matches(&details) {
            continue;
        }
        if let Some(pickaxe) = &mut pickaxe {
            let changes = match followed {
                Some(change) => vec![change],
                None => own_changes(repository, &commit, &filter.path)?,
            };
            if !pickaxe.matches(repository, changes)? {
                continue;
            }
        }
        if commits.len() == limit as usize || size > page_size {
            next_offset = Some(matched);
            break;
        }
        matched += 1;
        if matched > offset {
            let summary = Summary {
                id: commit.id.to_string(),
                subject: subject(&details.message),
                author: details.author,
                date: details.date,
            };
            size += json_size(&summary);
            commits.push(summary);
        }
    }
    let has_skipped = pickaxe.is_some_and(|pickaxe| pickaxe.has_skipped);
    let note =
        has_skipped.then(|| format!("Files over {} MiB were not searched.", LARGEST_OBJECT >> 20));
    Ok(Log {
        commits,
        next_offset,
        note,
    })
}

/// As in `git log`, a merge has none.
fn own_changes(repository: &Repository, commit: &Commit, path: &str) -> Result<Vec<Change>> {
    let old = match commit.parents[..] {
        [] => repository.store.hash.empty_tree(),
        [parent] => Commit::read(repository, parent)?.tree,
        _ => return Ok(Vec::new()),
    };
    diff::between_trees(repository, old, commit.tree, path.as_bytes())
}

pub fn subject(message: &str) -> String {
    let lines = (message.lines().map(str::trim_end)).skip_while(|line| line.is_empty());
    let paragraph: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let mut subject = paragraph.join(" ");
    if subject.len() > LONGEST_SUBJECT {
        subject.replace_range(subject.floor_char_boundary(LONGEST_SUBJECT).., "…");
    }
    subject
}

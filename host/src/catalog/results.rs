//! Whether what a plugin returned is well formed and within the output limit.

use std::sync::Arc;

use tokio::sync::MutexGuard;

use super::RequestError;
use super::pipeline::Call;
use crate::json::{self, Json, Kind};
use crate::model::{
    Body, Completion, Content, Failure, Page, PromptResult, ResourceContents, ResourceInfo,
    ToolResult,
};
use crate::policy::Limit;
use crate::providers::memory::Reservation;
use crate::providers::{Reply, Stop};
use crate::schema::Schema;

/// Reading this much JSON can take a millisecond.
const LARGE_JSON: usize = 64 << 10;

/// About what the JSON around one block or entry takes, so that empty ones count too.
const BYTES_PER_ITEM: u64 = 32;

/// The JSON beside structured content is parsed into trees, at a few hundred bytes a value.
const MOST_PARSED_TOKENS: usize = 200_000;

/// Held from when a call reads a large result, so that a plugin's take turns.
pub type LargeResult<'a> = (MutexGuard<'a, ()>, Reservation);

impl Call<'_> {
    pub async fn check<T: Checked>(&mut self, output: T) -> Reply<T> {
        let limit = self.plugin.settings().limits.output;
        let checked = match output.tally(limit).map(|tally| tally.json_bytes()) {
            Ok(0) => Ok(output),
            Ok(bytes) => {
                let check = move || output.tally(limit)?.check_json().map(|()| output);
                self.read_json(bytes, check).await?
            }
            Err(flaw) => Err(flaw),
        };
        checked.map_err(|flaw| match flaw {
            Flaw::TooLarge => Stop::Limit(Limit::Output),
            Flaw::Malformed(what) => self.misbehaved(&what),
        })
    }

    /// Gives structured content back as the plugin wrote it, and on one line.
    pub async fn check_structured(
        &mut self,
        text: String,
        schema: Option<&Schema>,
    ) -> Result<(String, String), RequestError> {
        let bytes = text.len();
        let parse = move || parse_object(&text, "structured content").map(|json| (text, json));
        let (text, json) = match self.read_json(bytes, parse).await {
            Ok(parsed) => parsed.map_err(|what| self.reject(&what))?,
            Err(stop) => return Err(self.explain(stop)),
        };
        let json = Arc::<Json>::new(json);
        if let Some(schema) = schema
            && let Err(mismatch) = schema.check(&json, &self.plugin.schema_checks).await
        {
            return Err(self.reject(&format!(
                "a result that breaks its output schema: {mismatch}"
            )));
        }
        Ok((text, Arc::unwrap_or_clone(json).into_text()))
    }

    /// Runs `read` on `bytes` of JSON. If they are many, it runs on another thread, and the memory
    /// that it takes counts as the plugin's.
    async fn read_json<T: Send + 'static>(
        &mut self,
        bytes: usize,
        read: impl FnOnce() -> T + Send + 'static,
    ) -> Reply<T> {
        if bytes < LARGE_JSON {
            return Ok(read());
        }
        let (plugin, account) = (self.plugin, &self.plugin.context.account);
        let reserve =
            |bytes| (account.reserve(bytes as u64)).ok_or(Stop::Limit(Limit::ServerMemory));
        self.large_result = None;
        let waiting = reserve(bytes)?;
        let turn = plugin.large_results.lock().await;
        drop(waiting);
        self.large_result = Some((turn, reserve(bytes * (1 + json::MEMORY_PER_BYTE))?));
        let ended = tokio::task::spawn_blocking(read).await;
        Ok(ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }
}

pub enum Flaw {
    TooLarge,
    /// Worded to follow "returned".
    Malformed(String),
}

pub trait Checked: Send + 'static {
    fn count<'a>(&'a self, tally: &mut Tally<'a>) -> Result<(), Flaw>;

    /// Checks the size and the form, but does not read any JSON yet.
    fn tally(&self, most_bytes: u64) -> Result<Tally<'_>, Flaw> {
        let mut tally = Tally {
            // The first item is free, so that a text of exactly the limit passes.
            left: most_bytes.saturating_add(BYTES_PER_ITEM),
            objects: Vec::new(),
        };
        self.count(&mut tally)?;
        Ok(tally)
    }
}

pub struct Tally<'a> {
    left: u64,
    /// The JSON that the host will parse, each with what it is.
    objects: Vec<(&'a str, &'static str)>,
}

/// `text` as an object that any client can read. The error is worded to follow "returned".
fn parse_object(text: &str, what: &str) -> Result<Json, String> {
    match Json::parse(text) {
        Ok(json) if json.root().kind() == Kind::Object => Ok(json),
        Ok(_) => Err(format!("{what} that is not a JSON object")),
        Err(json::Error::Syntax(error)) => {
            Err(format!("{what} that is not a JSON object: {error}"))
        }
        Err(error) => Err(cannot_pass(what, &error)),
    }
}

fn cannot_pass(what: &str, error: &json::Error) -> String {
    format!("{what} that cannot be passed on: {error}")
}

impl<'a> Tally<'a> {
    pub fn json_bytes(&self) -> usize {
        self.objects.iter().map(|(text, _)| text.len()).sum()
    }

    pub fn check_json(&self) -> Result<(), Flaw> {
        let mut tokens = 0;
        for (text, what) in &self.objects {
            let json = parse_object(text, what).map_err(Flaw::Malformed)?;
            json.check_fits_value()
                .map_err(|error| Flaw::Malformed(cannot_pass(what, &error)))?;
            tokens += json.tokens();
            if tokens > MOST_PARSED_TOKENS {
                return Err(Flaw::Malformed(format!(
                    "more than {MOST_PARSED_TOKENS} JSON keys and values outside of structured content"
                )));
            }
        }
        Ok(())
    }

    fn bytes(&mut self, count: usize) -> Result<(), Flaw> {
        self.left = self.left.checked_sub(count as u64).ok_or(Flaw::TooLarge)?;
        Ok(())
    }

    fn item<const N: usize>(
        &mut self,
        texts: [Option<&String>; N],
        extra: Option<&'a String>,
    ) -> Result<(), Flaw> {
        self.bytes(
            BYTES_PER_ITEM as usize + texts.into_iter().flatten().map(String::len).sum::<usize>(),
        )?;
        self.object(extra, "an `extra`")
    }

    fn object(&mut self, json: Option<&'a String>, what: &'static str) -> Result<(), Flaw> {
        let Some(json) = json else { return Ok(()) };
        self.objects.push((json, what));
        self.bytes(json.len())
    }
}

impl<T: Checked> Checked for Vec<T> {
    fn count<'a>(&'a self, tally: &mut Tally<'a>) -> Result<(), Flaw> {
        self.iter().try_for_each(|item| item.count(tally))
    }
}

impl Checked for Content {
    fn count<'a>(&'a self, tally: &mut Tally<'a>) -> Result<(), Flaw> {
        match self {
            Self::Text(block) => tally.item([Some(&block.text)], block.extra.as_ref()),
            Self::Image(media) | Self::Audio(media) => {
                tally.bytes(media.data.len())?;
                tally.item([Some(&media.mime_type)], media.extra.as_ref())
            }
            Self::Link(link) => link.count(tally),
            Self::Embedded(contents) => contents.count(tally),
            Self::Other(block) => tally.object(Some(block), "a content block"),
        }
    }
}

impl Checked for ResourceInfo {
    fn count<'a>(&'a self, tally: &mut Tally<'a>) -> Result<(), Flaw> {
        let Self {
            uri,
            name,
            title,
            description,
            mime_type,
            extra,
        } = self;
        let texts = [
            Some(uri),
            Some(name),
            title.as_ref(),
            description.as_ref(),
            mime_type.as_ref(),
        ];
        tally.item(texts, extra.as_ref())
    }
}

impl Checked for ResourceContents {
    fn count<'a>(&'a self, tally: &mut Tally<'a>) -> Result<(), Flaw> {
        tally.bytes(match &self.body {
            Body::Text(text) => text.len(),
            Body::Binary(bytes) => bytes.len(),
        })?;
        tally.item(
            [Some(&self.uri), self.mime_type.as_ref()],
            self.extra.as_ref(),
        )
    }
}

impl Checked for ToolResult {
    fn count<'a>(&'a self, tally: &mut Tally<'a>) -> Result<(), Flaw> {
        self.content.count(tally)?;
        tally.bytes(self.structured.as_ref().map_or(0, String::len))?;
        tally.object(self.extra.as_ref(), "an `extra`")
    }
}

impl Checked for Page {
    fn count<'a>(&'a self, tally: &mut Tally<'a>) -> Result<(), Flaw> {
        self.resources.count(tally)?;
        tally.item([self.next_cursor.as_ref()], None)
    }
}

impl Checked for PromptResult {
    fn count<'a>(&'a self, tally: &mut Tally<'a>) -> Result<(), Flaw> {
        for message in &self.messages {
            if !matches!(message.role.as_str(), "user" | "assistant") {
                return Err(Flaw::Malformed(
                    "a message whose role is not `user` or `assistant`".into(),
                ));
            }
            message.content.count(tally)?;
        }
        tally.item([self.description.as_ref()], self.extra.as_ref())
    }
}

impl Checked for Completion {
    fn count<'a>(&'a self, tally: &mut Tally<'a>) -> Result<(), Flaw> {
        self.values
            .iter()
            .try_for_each(|value| tally.item([Some(value)], None))
    }
}

impl Checked for Failure {
    fn count<'a>(&'a self, tally: &mut Tally<'a>) -> Result<(), Flaw> {
        match self {
            Self::InvalidArguments(text) | Self::NotFound(text) | Self::Failed(text) => {
                tally.item([Some(text)], None)
            }
            Self::Other(error) => tally.object(Some(error), "an error"),
            Self::InputRequired(input) => {
                for request in &input.requests {
                    tally.item([&request.key, &request.method].map(Some), None)?;
                    tally.object(Some(&request.params), "an input request")?;
                }
                tally.item([input.state.as_ref()], None)
            }
        }
    }
}

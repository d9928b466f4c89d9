//! Plugins' JSON Schemas: bounded, reshaped for clients, and checked against.

mod clean;
mod expected;
mod faults;
mod inline;
mod instance;
mod metered;
mod polish;
mod walk;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::expected::Expected;
pub use self::expected::{Key, Step, Types};
use self::metered::{Stopped, Validator};
use crate::json::Json;

const MOST_BYTES: usize = 1 << 20;

/// A schema of up to this weight costs about as much as reading the value does.
const LIGHT: usize = 100;

/// How long a check may hold the caller's thread before it moves to one of its own.
const BRIEFLY: Duration = Duration::from_millis(1);
const AT_MOST: Duration = Duration::from_secs(3);

/// A value of more bytes than this, times the schema's weight, is never checked in place.
const MOST_WORK_IN_PLACE: usize = 32 << 20;
/// Checking one key or value costs about as much as this many bytes of a string.
const BYTES_PER_TOKEN: usize = 256;

/// As many as a message may hold. Cleaning can bring more out of a string.
const MOST_CLEANED_TOKENS: usize = 1_000_000;

/// The most that each compiled pattern of a schema may take. A match can cost a step for each
/// 32 bytes of it, at every byte of the text, and cannot be stopped.
const SMALL_PATTERN: usize = 16 << 10;
const LARGEST_PATTERN: usize = 1 << 20;
const MOST_MATCH_STEPS_IN_PLACE: usize = 1 << 20;

/// Building a validator recurses along every chain of references.
const BUILD_STACK: usize = 128 << 20;

/// The types that `schema` allows at `path` in a value. Any type, if finding out takes too long.
pub fn types_at(schema: &Value, path: &[Step<'_>]) -> Types {
    metered::within(AT_MOST, || Expected::at(schema, path).types).unwrap_or(Types::ALL)
}

/// A schema that means exactly what the plugin wrote, with its references inlined.
#[derive(Debug, Serialize, Deserialize)]
pub struct Schema {
    text: String,
    /// Roughly the number of subschemas.
    weight: usize,
    recursive: bool,
    patterns: usize,
    pattern_size: usize,
    #[serde(skip)]
    checker: OnceLock<Arc<Checker>>,
}

#[derive(Debug)]
struct Checker {
    schema: Value,
    validator: Validator,
}

/// What a schema describes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Input,
    Output,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// One line for each field at fault.
    Faults(String),
    TooCostly,
}

impl std::fmt::Display for Mismatch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Faults(faults) => faults,
            Self::TooCostly => "checking against the tool's schema takes too long",
        })
    }
}

impl Schema {
    /// Gives the schema to check against and the text to list, or why there can be neither.
    pub fn prepare(text: &str, role: Role) -> Result<(Self, String), String> {
        if text.len() > MOST_BYTES {
            return Err("it is larger than 1 MiB".into());
        }
        let written: Value =
            serde_json::from_str(text).map_err(|e| format!("it is not JSON: {e}"))?;
        if !written.is_object() || written.get("type").is_some_and(|ty| ty != "object") {
            return Err(r#"its root must have "type": "object""#.into());
        }
        let inline::Inlined {
            schema,
            weight,
            patterns,
            recursive,
        } = inline::references(&written)?;
        let mut exact = Self {
            patterns,
            pattern_size: SMALL_PATTERN,
            text: schema.to_string(),
            weight,
            recursive,
            checker: OnceLock::new(),
        };
        if exact.recipe()().is_err() {
            exact.pattern_size = LARGEST_PATTERN;
            exact.recipe()()?;
        }
        Ok((exact, polish::for_clients(schema, role).to_string()))
    }

    fn is_heavy(&self) -> bool {
        self.recursive || self.weight > LIGHT || self.pattern_size > SMALL_PATTERN
    }

    fn recipe(&self) -> impl FnOnce() -> Result<Checker, String> + Send + use<> {
        let (text, is_heavy, recursive) = (self.text.clone(), self.is_heavy(), self.recursive);
        let pattern_size = self.pattern_size;
        move || {
            let build = move || {
                let schema: Value = serde_json::from_str(&text).map_err(|e| e.to_string())?;
                let validator = metered::validator(schema.clone(), is_heavy, pattern_size)?;
                Ok(Checker { schema, validator })
            };
            if !recursive {
                return build();
            }
            let thread = std::thread::Builder::new()
                .stack_size(BUILD_STACK)
                .spawn(build);
            thread
                .map_err(|error| error.to_string())?
                .join()
                .map_err(|_| "it cannot be built")?
        }
    }

    pub async fn check(&self, value: &Arc<Json>, turns: &Turns) -> Result<(), Mismatch> {
        self.run(Checker::check, value, turns).await
    }

    /// Arguments that fit the schema, with `5` for `"5"` and the like where it wants that.
    pub async fn clean(&self, arguments: &Arc<Json>, turns: &Turns) -> Result<Arc<Json>, Mismatch> {
        self.run(Checker::clean, arguments, turns).await
    }

    /// No schema or value holds the caller's thread for long.
    async fn run<T: Send + 'static>(
        &self,
        work: fn(&Checker, &Arc<Json>) -> Result<T, Mismatch>,
        value: &Arc<Json>,
        turns: &Turns,
    ) -> Result<T, Mismatch> {
        let checker = match self.checker.get() {
            Some(checker) => checker,
            None => {
                let built = if self.is_heavy() {
                    turns.off_thread(self.recipe()).await?
                } else {
                    self.recipe()()
                };
                let built = Arc::new(built.map_err(Mismatch::Faults)?);
                self.checker.get_or_init(|| built)
            }
        };
        let bytes = value.text().len();
        let size = bytes + BYTES_PER_TOKEN * value.tokens();
        let match_steps = (self.patterns * self.pattern_size / 32).saturating_mul(bytes);
        if self.weight.saturating_mul(size) <= MOST_WORK_IN_PLACE
            && match_steps <= MOST_MATCH_STEPS_IN_PLACE
            && let Ok(verdict) = metered::within(BRIEFLY, || work(checker, value))
        {
            return verdict;
        }
        let (checker, value) = (checker.clone(), value.clone());
        let ended = turns.off_thread(move || metered::within(AT_MOST, || work(&checker, &value)));
        ended.await?.map_err(|stopped| match stopped {
            Stopped::OutOfTime => Mismatch::TooCostly,
            Stopped::TooManyFaults => Mismatch::Faults("too many values are wrong to list".into()),
        })?
    }
}

impl Checker {
    fn check(&self, value: &Arc<Json>) -> Result<(), Mismatch> {
        if self.validator.is_valid(value.root()) {
            return Ok(());
        }
        let faults = faults::describe(&self.validator, &self.schema, value.root());
        Err(Mismatch::Faults(faults))
    }

    fn clean(&self, sent: &Arc<Json>) -> Result<Arc<Json>, Mismatch> {
        let fault = |text: String| Err(Mismatch::Faults(text));
        let is_clean = !sent.has_whole_floats() && self.validator.is_valid(sent.root());
        let arguments = if is_clean {
            sent.clone()
        } else {
            let cleaned = match Json::parse(&clean::arguments(&self.schema, sent.root())) {
                Ok(cleaned) if cleaned.tokens() <= MOST_CLEANED_TOKENS => Arc::new(cleaned),
                Ok(_) => return fault("a string holds too many JSON values".into()),
                Err(error) => return fault(error.to_string()),
            };
            self.check(&cleaned)?;
            cleaned
        };
        // The check, the approval and the plugin must all see the same value.
        if let Some(key) = arguments.root().repeated_key() {
            return fault(format!("`{key:.100}` is given twice"));
        }
        Ok(arguments)
    }
}

/// One plugin's costly checks, which run one at a time so that they take one core at most.
#[derive(Default)]
pub struct Turns(Arc<tokio::sync::Mutex<()>>);

impl Turns {
    /// Lets the call go on in the end, even if the work cannot be stopped.
    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Mismatch> {
        let ended = tokio::time::timeout(2 * AT_MOST, async {
            let turn = self.0.clone().lock_owned().await;
            let (done, result) = tokio::sync::oneshot::channel();
            let work = move || {
                done.send(work()).ok();
                drop(turn);
            };
            std::thread::Builder::new().spawn(work).ok()?;
            result.await.ok()
        });
        ended.await.ok().flatten().ok_or(Mismatch::TooCostly)
    }
}

#[cfg(test)]
mod tests;

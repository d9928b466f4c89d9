//! What a plugin may ask of the client.

use std::collections::HashSet;

use serde_json::Value;

use crate::model::{self, Object};
use crate::policy::net::{Reach, names_one_host, reach};
use crate::policy::{Denial, Settings};

/// Each may be a dialog that the user has to answer.
const MOST_REQUESTS: usize = 16;

/// With this code, 2025-11-25 lets an error carry URLs for the client to open.
const URL_ELICITATION_REQUIRED: i32 = -32042;

pub enum BadQuestion {
    Denied(Denial),
    /// Worded to follow "returned".
    Malformed(String),
}

/// Holds the requests to the plugin's grants, and puts its name on each question.
pub fn check(input: &mut model::InputRequired, settings: &Settings) -> Result<(), BadQuestion> {
    if input.requests.len() > MOST_REQUESTS {
        return Err(BadQuestion::Malformed(format!(
            "more than {MOST_REQUESTS} input requests at once"
        )));
    }
    let mut keys = HashSet::new();
    for request in &mut input.requests {
        let malformed = |what: &str| BadQuestion::Malformed(format!("an input request {what}"));
        if !keys.insert(request.key.clone()) {
            return Err(malformed("with the key of another"));
        }
        let mut params: Object = serde_json::from_str(&request.params)
            .map_err(|_| malformed("whose params are not a JSON object"))?;
        match request.method.as_str() {
            "sampling/createMessage" if !settings.grants.sampling => {
                return Err(BadQuestion::Denied(Denial::Sampling));
            }
            "roots/list" if !settings.grants.roots => {
                return Err(BadQuestion::Denied(Denial::Roots));
            }
            // The model's answer would carry other servers' context back to the plugin.
            "sampling/createMessage" => drop(params.shift_remove("includeContext")),
            "roots/list" => {}
            "elicitation/create" => {
                if let Some(url) = params.get_mut("url") {
                    let parsed = url.as_str().and_then(|url| url::Url::parse(url).ok());
                    let parsed = parsed.filter(names_one_host);
                    let parsed = parsed.ok_or_else(|| malformed("with an invalid URL"))?;
                    if reach(&settings.grants.net, &parsed) == Reach::Denied {
                        return Err(BadQuestion::Denied(Denial::Net(
                            parsed.origin().ascii_serialization(),
                        )));
                    }
                    // The client must open the URL that was checked, however it would read the original.
                    *url = parsed.as_str().into();
                }
                let Some(Value::String(message)) = params.get_mut("message") else {
                    return Err(malformed("with no message"));
                };
                message.insert_str(0, &format!("The plugin {} asks: ", settings.name));
            }
            _ => return Err(malformed("for a method that clients do not have")),
        }
        request.params = Value::Object(params).to_string();
    }
    Ok(())
}

/// An error must not be a way to ask that skips the checks above.
pub fn check_error(code: i32) -> Result<(), Denial> {
    if code == URL_ELICITATION_REQUIRED {
        return Err(Denial::Forbidden(
            "ask for a URL to be opened by way of an error".into(),
        ));
    }
    Ok(())
}

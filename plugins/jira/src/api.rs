//! Requests, retries and Jira's errors. The host adds the token, so none is seen here.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use toolcrib_sdk::http::{self, Request, Response, Url};
use toolcrib_sdk::{Context, Error, Level, Result, Value, bail, json};

use crate::issue::each;

/// For all the requests of a call, which has 30 seconds by default.
const MAX_WAIT: Duration = Duration::from_secs(20);
const MAX_RETRIES: u32 = 4;

pub struct Site<'a> {
    context: &'a Context<'a>,
    /// With no slash at its end.
    base: String,
    waited: Cell<Duration>,
}

impl<'a> Site<'a> {
    pub fn configured(context: &'a Context) -> Result<Self> {
        let Ok(url) = std::env::var("JIRA_URL") else {
            bail!(
                "no Jira site is set.\nhint: toolcrib grant jira --env JIRA_URL=https://SITE.atlassian.net \
                 --net https://SITE.atlassian.net"
            );
        };
        Ok(Self {
            context,
            base: base(&url)?,
            waited: Cell::default(),
        })
    }

    /// The issue's page, for a person. The gateway that scoped tokens use has none.
    pub fn page_of(&self, key: &str) -> Option<String> {
        (!self.base.contains("/ex/jira/")).then(|| format!("{}/browse/{key}", self.base))
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.read(self.send(http::get(&self.url(path))?)?)
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.read(self.send(http::post(&self.url(path))?.json(body)?)?)
    }

    /// A search finds nothing for a field or value that does not exist, so Jira's parser is asked
    /// first. Returns its warnings.
    pub fn check_query(&self, jql: &str) -> Result<Vec<String>> {
        let request = http::post(&self.url("jql/parse?validation=strict"))?;
        let response = self.send(request.json(&json!({"queries": [jql]}))?)?;
        if lacks_scope(&response)? {
            return Ok(vec![
                "The query was not checked, as the token lacks the scope validate:jql:jira. \
                 A mistyped field or value finds no issues."
                    .into(),
            ]);
        }
        let parsed = self.read(response)?;
        let [errors, warnings] = ["errors", "warnings"].map(|kind| {
            let messages = each(&parsed["queries"][0][kind]).filter_map(Value::as_str);
            messages.map(str::to_owned).collect::<Vec<_>>()
        });
        if !errors.is_empty() {
            // To a visitor, fields and projects do not exist.
            self.require_login()?;
            bail!("Jira rejects the query: {}", errors.join(" "));
        }
        Ok(warnings)
    }

    /// Without a login Jira searches as a visitor and finds nothing, which must not pass for
    /// "no issues match".
    pub fn require_login(&self) -> Result<()> {
        let response = self.send(http::get(&self.url("myself"))?)?;
        if response.status == 401 && !lacks_scope(&response)? {
            return Err(self.login_error());
        }
        Ok(())
    }

    fn login_error(&self) -> Error {
        let origin = self.base.split("/ex/jira/").next().unwrap_or_default();
        Error::new(format!(
            "Jira did not accept the login. It needs EMAIL:API_TOKEN, and a token can expire.\n\
             hint: toolcrib secret set jira --origin {origin} --basic"
        ))
    }

    fn read(&self, response: Response) -> Result<Value> {
        // A refused login can come with 200 or 404, as the request then goes on without one.
        let reason = response.header("x-seraph-loginreason").unwrap_or_default();
        if response.status == 401 || reason.contains("FAILED") || reason.contains("DENIED") {
            return Err(self.login_error());
        }
        if response.status >= 400
            && let Ok(body) = response.json::<Value>()
        {
            let by_field = body["errors"]
                .as_object()
                .into_iter()
                .flat_map(|errors| errors.values());
            let messages: Vec<_> = each(&body["errorMessages"])
                .chain(by_field)
                .filter_map(Value::as_str)
                .collect();
            if !messages.is_empty() {
                bail!("Jira answered {}: {}", response.status, messages.join(" "));
            }
        }
        response.success()?.json()
    }

    fn url(&self, path: &str) -> String {
        format!("{}/rest/api/3/{path}", self.base)
    }

    fn send(&self, request: Request) -> Result<Response> {
        let request = request.header("accept", "application/json");
        let mut retries = 0;
        loop {
            let response = request.clone().send()?;
            let Some(wait) = wait_before_retry(&response, retries) else {
                return Ok(response);
            };
            let seconds = wait.as_secs();
            if retries == MAX_RETRIES || self.waited.get() + wait > MAX_WAIT {
                bail!(
                    "Jira is limiting requests ({}): try again in {seconds} s.",
                    response.status
                );
            }
            self.context.log(
                Level::Notice,
                format!("Jira answered {}; waiting {seconds} s", response.status),
            );
            std::thread::sleep(with_jitter(wait));
            self.waited.update(|waited| waited + wait);
            retries += 1;
        }
    }
}

/// A scoped token may be valid, and still not cover this request.
fn lacks_scope(response: &Response) -> Result<bool> {
    Ok(response.status == 401 && response.text()?.contains("scope"))
}

/// People paste the address of whatever Jira page they have open. Only the gateway has a base path.
fn base(text: &str) -> Result<String> {
    let text = text.trim();
    // The path or query may hold another URL.
    let has_scheme =
        (text.split_once("://")).is_some_and(|(start, _)| !start.contains(['/', '?', '#']));
    let scheme = if has_scheme { "" } else { "https://" };
    let url = match Url::parse(&format!("{scheme}{text}")) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => url,
        _ => bail!("JIRA_URL should be like https://acme.atlassian.net, not `{text}`"),
    };
    let path = url.path();
    let path = if path.starts_with("/ex/jira/") {
        path.trim_end_matches('/')
    } else {
        ""
    };
    Ok(format!("{}{path}", url.origin().ascii_serialization()))
}

fn wait_before_retry(response: &Response, retries: u32) -> Option<Duration> {
    let asked = response
        .header("retry-after")
        .and_then(|seconds| seconds.trim().parse::<u32>().ok());
    let seconds = match response.status {
        429 => asked.unwrap_or(1 << retries),
        500.. => asked?,
        _ => return None,
    };
    Some(Duration::from_secs(seconds.into()))
}

/// Up to a tenth longer, so that calls which were refused together do not return together.
fn with_jitter(wait: Duration) -> Duration {
    wait + wait * (RandomState::new().hash_one(()) % 100) as u32 / 1000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_site_is_read_as_people_paste_it() {
        for text in [
            "acme.atlassian.net",
            "acme.atlassian.net/login?continue=https://id.atlassian.com/",
            "https://acme.atlassian.net/ ",
            "https://acme.atlassian.net/browse/A-1",
        ] {
            assert_eq!(base(text).unwrap(), "https://acme.atlassian.net");
        }
        let gateway = "https://api.atlassian.com/ex/jira/1234";
        assert_eq!(base(gateway).unwrap(), gateway);
        assert!(base("").is_err());
    }

    #[test]
    fn only_refusals_that_invite_a_retry_get_one() {
        let wait =
            |response, retries| wait_before_retry(&response, retries).map(|wait| wait.as_secs());
        let told = |status| Response::new(status, "").with_header("Retry-After", "7");
        assert_eq!(wait(told(429), 0), Some(7));
        assert_eq!(wait(told(503), 0), Some(7));
        assert_eq!(wait(Response::new(429, ""), 2), Some(4));
        assert_eq!(wait(Response::new(500, ""), 0), None);
    }
}

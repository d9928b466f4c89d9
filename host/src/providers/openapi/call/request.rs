//! Makes the request for one call. An error says which argument is wrong.

use std::collections::HashMap;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::Url;

use super::body;
use super::style::{self, Pairs, in_cookie, in_url, is_given};
use crate::json::Node;
use crate::providers::openapi::Api;
use crate::providers::openapi::operation::{Location, Operation};

/// Few servers take a tenth of this, and the `http` crate takes no URL of 64 KiB.
const LONGEST_TEXT: usize = 60_000;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn get(url: Url) -> Self {
        let accepted = HeaderValue::from_static("application/json, */*;q=0.8");
        Self {
            method: Method::GET,
            url,
            headers: HeaderMap::from_iter([(ACCEPT, accepted)]),
            body: Bytes::new(),
        }
    }

    pub fn of(
        api: &Api,
        operation: &Operation,
        arguments: Node<'_>,
        largest_body: usize,
    ) -> Result<Self, String> {
        let mut request = Self::get(api.base.url().clone());
        request.method = operation.method.clone();
        let mut in_path = HashMap::new();
        let mut query = Pairs::new(operation.path.query.as_deref(), "&", LONGEST_TEXT);
        let mut cookies = Pairs::new(None, "; ", LONGEST_TEXT);
        for parameter in &operation.parameters {
            let Some(value) = arguments.get(&parameter.argument).filter(is_given) else {
                continue;
            };
            let (name, format) = (parameter.name.as_str(), parameter.format);
            let written = match parameter.place {
                _ if value.text().len() > LONGEST_TEXT => {
                    Err(format!("is longer than {LONGEST_TEXT} bytes"))
                }
                Location::Path => {
                    in_path.insert(name, style::single(name, value, format, in_url));
                    Ok(())
                }
                Location::Query => style::pairs(name, value, format, in_url, &mut query),
                Location::Cookie => style::pairs(name, value, format, in_cookie, &mut cookies),
                Location::Header => {
                    let text = style::single(name, value, format, str::to_owned);
                    request.set_header(name, &text)
                }
            };
            written.map_err(|fault| format!("`{}` {fault}", parameter.argument))?;
        }

        let value_of = |name: &String| in_path.get(name.as_str()).cloned().unwrap_or_default();
        let values: Vec<String> = operation.path.variables.iter().map(value_of).collect();
        let path = api
            .routes
            .fill(&operation.method, &operation.path, &values)?;
        let base = api.base.url().path().trim_end_matches('/');
        request.url.set_path(&format!("{base}{path}"));
        let query = Some(query.text.as_str()).filter(|it| !it.is_empty());
        request.url.set_query(query);
        if request.url.as_str().len() > LONGEST_TEXT {
            return Err(format!("the URL would be longer than {LONGEST_TEXT} bytes"));
        }
        if !cookies.text.is_empty() {
            request.set_header(COOKIE.as_str(), &cookies.text)?;
        }
        if let Some(body) = &operation.body
            && let Some((media_type, bytes)) = body::write(body, arguments, largest_body)?
        {
            request.set_header(CONTENT_TYPE.as_str(), &media_type)?;
            request.body = bytes.into();
        }
        Ok(request)
    }

    fn set_header(&mut self, name: &str, text: &str) -> Result<(), String> {
        let value = HeaderValue::from_bytes(text.as_bytes()).ok();
        let value = value.filter(|_| !text.contains(char::is_control));
        let value = value.ok_or("goes in a header, so it cannot hold a control character")?;
        let name = HeaderName::try_from(name).map_err(|error| error.to_string())?;
        self.headers.insert(name, value);
        Ok(())
    }
}

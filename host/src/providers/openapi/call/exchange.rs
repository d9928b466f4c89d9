//! Sends a request through `egress`, and follows its redirects.

use std::sync::Arc;

use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{Method, Response};
use http_body_util::Full;
use url::Url;

use super::request::Request;
use crate::egress::{Body, Error, HttpClient, Options};
use crate::providers::openapi::operation::only_reads;

pub const MOST_REDIRECTS: usize = 5;

impl Request {
    pub async fn send(
        &self,
        client: &Arc<HttpClient>,
        options: Options,
    ) -> Result<Response<Body>, Error> {
        let mut request = http::Request::new(Full::new(self.body.clone()));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.url.as_str().parse().map_err(|_| Error::InvalidUrl)?;
        *request.headers_mut() = self.headers.clone();
        client.send(request, options)?.await
    }

    /// The request that `response` redirects to. A write is never made into a read, unless the
    /// API says with a 303 that it is done.
    pub fn redirected(&self, response: &Response<Body>) -> Option<Self> {
        let location = response.headers().get(LOCATION)?.to_str().ok()?;
        let mut url = self.url.join(location).ok()?;
        url.set_fragment(None);
        let mut next = match response.status().as_u16() {
            301..=303 if only_reads(&self.method) => self.clone(),
            307 | 308 => self.clone(),
            303 => {
                let mut headers = self.headers.clone();
                headers.remove(CONTENT_TYPE);
                Self {
                    method: Method::GET,
                    headers,
                    ..Self::get(url.clone())
                }
            }
            _ => return None,
        };
        if url.origin() != self.url.origin() {
            // Header and cookie arguments were meant for the API.
            let kept = [ACCEPT, CONTENT_TYPE].into_iter();
            let kept = kept.filter_map(|name| next.headers.remove(&name).map(|it| (name, it)));
            next.headers = kept.collect();
        }
        next.url = url;
        Some(next)
    }
}

pub fn origin_of(url: &Url) -> String {
    url.origin().ascii_serialization()
}

//! As much of an OCI registry as `push` and `add` use. It keeps things by digest, tag or file name.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::LOCATION;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use tokio::sync::Mutex;

use crate::mock::Mock;

type Stored = Arc<Mutex<HashMap<String, Bytes>>>;

/// It starts with one file, which any URL that ends in `name` gives.
pub fn start(name: &str, file: Vec<u8>) -> Result<Mock> {
    let stored = Stored::new(HashMap::from([(name.into(), file.into())]).into());
    Mock::start(service_fn(move |request| answer(stored.clone(), request)))
}

async fn answer(stored: Stored, request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let target = head.uri.to_string().replace("%3A", ":");
    let key = target.rsplit(['/', '=']).next().unwrap_or_default();
    let (status, content) = match head.method {
        Method::POST => (StatusCode::ACCEPTED, Bytes::new()),
        Method::PUT => {
            let content = body.collect().await?.to_bytes();
            stored.lock().await.insert(key.into(), content);
            (StatusCode::CREATED, Bytes::new())
        }
        _ => match stored.lock().await.get(key) {
            Some(content) => (StatusCode::OK, content.clone()),
            None => (StatusCode::NOT_FOUND, Bytes::new()),
        },
    };
    let response = Response::builder().status(status);
    Ok(response.header(LOCATION, target).body(content.into())?)
}

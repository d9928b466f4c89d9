//! Remote servers: MCP over Streamable HTTP, with a stored secret or an OAuth login.

mod endpoint;
mod events;
mod headers;
pub mod oauth;
mod transport;

use std::sync::Arc;

use async_trait::async_trait;

use super::Host;
use super::client::{ConnectRequest, Connector, Error, Transport};
use crate::model::{Enforced, Tool};
use crate::policy::ServerUrl;

pub struct Remote {
    host: Arc<Host>,
    url: ServerUrl,
}

impl Remote {
    pub fn new(host: &Arc<Host>, url: ServerUrl) -> Self {
        let host = host.clone();
        Self { host, url }
    }
}

#[async_trait]
impl Connector for Remote {
    fn kind(&self) -> String {
        "remote".into()
    }

    fn identity(&self) -> String {
        serde_json::json!(["url", self.url.url().as_str()]).to_string()
    }

    fn enforced(&self) -> Enforced {
        Enforced { read_only: false }
    }

    fn check_tool(&self, tool: &Tool) -> Result<(), String> {
        headers::check_marks(&tool.input_schema)
    }

    async fn connect(&self, link: ConnectRequest) -> Result<Box<dyn Transport>, Error> {
        let endpoint = endpoint::Endpoint::new(&self.host, &self.url, &link)?;
        Ok(Box::new(transport::Http::new(endpoint, link.inbox)))
    }
}

//! The client as a running plugin sees it.

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    ClientCapabilities, LoggingLevel, LoggingMessageNotificationParam, Notification,
    ProgressNotificationParam, ProtocolVersion, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::service::RequestContext;

use super::{Outlet, Session};
use crate::model::{self, Object};
use crate::providers::Client;

pub struct ClientHandle {
    pub version: ProtocolVersion,
    context: RequestContext<RoleServer>,
    session: Arc<Session>,
    /// From 2026-07-28 a question is a result. Before that it needs a way to the client.
    can_be_asked: bool,
    /// None once the request is over, although its guest may go on: as a task, or until it is stopped.
    outlet: Mutex<Option<Arc<dyn Outlet>>>,
    latest: Mutex<Option<Progress>>,
}

struct Progress {
    done: f64,
    total: Option<f64>,
    message: Option<String>,
}

impl ClientHandle {
    pub fn new(
        context: RequestContext<RoleServer>,
        session: Arc<Session>,
        outlet: Arc<dyn Outlet>,
    ) -> Self {
        let version = context.protocol_version().unwrap_or_default();
        Self {
            can_be_asked: outlet.carries_questions() || !version.has_initialize(),
            version,
            context,
            session,
            outlet: Mutex::new(Some(outlet)),
            latest: Mutex::new(None),
        }
    }

    pub fn meta(&self) -> &Object {
        &self.context.meta
    }

    pub fn declared(&self) -> ClientCapabilities {
        let declared = self.context.client_capabilities();
        declared.filter(|_| self.can_be_asked).unwrap_or_default()
    }

    /// Whether the request itself declares the tasks extension. This is on every call's path, so it
    /// reads the JSON and does not decode it.
    pub fn takes_tasks(&self) -> bool {
        let declared = self
            .context
            .meta
            .get("io.modelcontextprotocol/clientCapabilities");
        declared.is_some_and(|declared| {
            declared["extensions"][rmcp::model::TASKS_EXTENSION_ID].is_object()
        })
    }

    /// Resolves once the server is stopping, after which no answer comes.
    pub async fn gone(&self) {
        self.session.server.closed.cancelled().await;
    }

    pub fn detach(&self) {
        *self.outlet.lock() = None;
    }

    /// The latest progress, in words.
    pub fn status(&self) -> Option<String> {
        let latest = self.latest.lock();
        let Progress {
            done,
            total,
            message,
        } = latest.as_ref()?;
        message
            .clone()
            .or_else(|| total.map(|total| format!("{done} of {total}")))
    }

    /// A client that is behind misses these, and the guest is not held up.
    fn notify(&self, notification: ServerNotification) {
        if let Some(outlet) = &*self.outlet.lock() {
            outlet.send(&ServerJsonRpcMessage::notification(notification));
        }
    }
}

impl Client for ClientHandle {
    fn capabilities(&self) -> String {
        serde_json::json!(self.declared()).to_string()
    }

    fn log(&self, plugin: &str, level: model::Level, message: String) {
        let level = match level {
            model::Level::Debug => LoggingLevel::Debug,
            model::Level::Info => LoggingLevel::Info,
            model::Level::Notice => LoggingLevel::Notice,
            model::Level::Warning => LoggingLevel::Warning,
            model::Level::Error => LoggingLevel::Error,
            model::Level::Critical => LoggingLevel::Critical,
            model::Level::Alert => LoggingLevel::Alert,
            model::Level::Emergency => LoggingLevel::Emergency,
        };
        let lowest = if self.version.has_initialize() {
            Some(*self.session.log_level.lock())
        } else {
            self.context.meta.log_level()
        };
        if lowest.is_some_and(|lowest| level as u8 >= lowest as u8) {
            let line = LoggingMessageNotificationParam::new(level, message.into());
            let line = Notification::new(line.with_logger(plugin));
            self.notify(ServerNotification::LoggingMessageNotification(line));
        }
    }

    fn progress(&self, done: f64, total: Option<f64>, message: Option<String>) {
        {
            // Progress must grow, but a plugin that was given answers starts again from the top.
            let mut latest = self.latest.lock();
            if latest.as_ref().is_some_and(|latest| done <= latest.done) {
                return;
            }
            *latest = Some(Progress {
                done,
                total,
                message: message.clone(),
            });
        }
        if let Some(token) = self.context.meta.get_progress_token() {
            let mut progress = ProgressNotificationParam::new(token, done);
            progress.total = total;
            progress.message = message;
            self.notify(ServerNotification::ProgressNotification(Notification::new(
                progress,
            )));
        }
    }
}

//! Each method's parameters as rmcp's types.

use std::fmt;
use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{
    ClientNotification, ClientRequest, CustomNotification, CustomRequest, GetExtensions, GetMeta,
    Notification, NotificationNoParam, PaginatedRequestParams, Request, RequestNoParam,
    RequestOptionalParam,
};
use serde::de::{DeserializeOwned, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::json::{Json, Kind};
use crate::model::Object;

/// The arguments of a `tools/call`. rmcp's own field for them would round numbers.
pub fn arguments(request: &ClientRequest) -> Option<&Arc<Json>> {
    request.extensions().get()
}

/// A message's `params`, read before its method is known.
#[derive(Default)]
pub struct Params {
    arguments: Option<Json>,
    others: Object,
    is_not_an_object: bool,
}

impl<'de> Deserialize<'de> for Params {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Params {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("`params` to be an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let mut json = || Json::from_raw(map.next_value()?).map_err(A::Error::custom);
            let value = match key.as_str() {
                "arguments" => {
                    self.arguments = Some(json()?);
                    continue;
                }
                "inputResponses" => json()?.to_value().map_err(A::Error::custom)?,
                _ => map.next_value()?,
            };
            self.others.insert(key, value);
        }
        Ok(self)
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    /// JSON-RPC allows a list, but MCP does not.
    fn visit_seq<A: SeqAccess<'de>>(mut self, items: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(items)?;
        self.is_not_an_object = true;
        Ok(self)
    }
}

pub fn request(method: &str, params: Params) -> Result<ClientRequest, ErrorData> {
    decode(method, params).map_err(|problem| {
        ErrorData::invalid_params(
            format!("invalid parameters for {method:.64}: {problem:.300}"),
            None,
        )
    })
}

fn decode(method: &str, params: Params) -> Result<ClientRequest, String> {
    if params.is_not_an_object {
        return Err(not_an_object("params"));
    }
    let (mut params, arguments) = (params.others, params.arguments);
    let meta = match params.swap_remove("_meta") {
        Some(Value::Object(meta)) => Some(meta),
        None | Some(Value::Null) => None,
        Some(_) => return Err(not_an_object("_meta")),
    };
    let arguments = || match arguments {
        Some(json) if json.root().kind() == Kind::Object => Ok(json),
        Some(json) if json.root().kind() != Kind::Null => Err(not_an_object("arguments")),
        _ => Ok(Json::empty_object()),
    };
    let mut request = match method {
        "tools/call" => {
            let mut request = ClientRequest::CallToolRequest(typed(params)?);
            request.extensions_mut().insert(Arc::new(arguments()?));
            request
        }
        "ping" => ClientRequest::PingRequest(RequestNoParam::default()),
        // 2026-07-28 lacks these, so its clients are told so whatever their parameters.
        "initialize" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe"
            if meta.as_ref().is_some_and(names_version_without_handshake) =>
        {
            ClientRequest::CustomRequest(CustomRequest::new(method, None))
        }
        "initialize" => ClientRequest::InitializeRequest(typed(params)?),
        "server/discover" => ClientRequest::DiscoverRequest(typed(Object::new())?),
        "tools/list" => ClientRequest::ListToolsRequest(paged(params)?),
        "prompts/list" => ClientRequest::ListPromptsRequest(paged(params)?),
        "prompts/get" => {
            let arguments = arguments()?.to_value().map_err(|error| error.to_string())?;
            params.insert("arguments".into(), arguments);
            ClientRequest::GetPromptRequest(typed(params)?)
        }
        "resources/list" => ClientRequest::ListResourcesRequest(paged(params)?),
        "resources/templates/list" => ClientRequest::ListResourceTemplatesRequest(paged(params)?),
        "resources/read" => ClientRequest::ReadResourceRequest(typed(params)?),
        "resources/subscribe" => ClientRequest::SubscribeRequest(typed(params)?),
        "resources/unsubscribe" => ClientRequest::UnsubscribeRequest(typed(params)?),
        "subscriptions/listen" => ClientRequest::SubscriptionsListenRequest(typed(params)?),
        "completion/complete" => ClientRequest::CompleteRequest(typed(params)?),
        "logging/setLevel" => ClientRequest::SetLevelRequest(typed(params)?),
        "tasks/get" => ClientRequest::GetTaskRequest(typed(params)?),
        "tasks/update" => ClientRequest::UpdateTaskRequest(typed(params)?),
        "tasks/cancel" => ClientRequest::CancelTaskRequest(typed(params)?),
        _ => ClientRequest::CustomRequest(CustomRequest::new(method, None)),
    };
    if let Some(meta) = meta {
        *request.get_meta_mut() = meta.into();
    }
    Ok(request)
}

fn names_version_without_handshake(meta: &Object) -> bool {
    rmcp::model::RequestMetaObject::from(meta.clone())
        .protocol_version()
        .is_some_and(|version| !version.has_initialize())
}

fn not_an_object(name: &str) -> String {
    format!("`{name}` must be an object")
}

fn fields<P: DeserializeOwned>(params: Object) -> Result<P, String> {
    serde_path_to_error::deserialize(Value::Object(params)).map_err(|error| error.to_string())
}

fn typed<M: Default, P: DeserializeOwned>(params: Object) -> Result<Request<M, P>, String> {
    fields(params).map(Request::new)
}

fn paged<M: Default>(
    params: Object,
) -> Result<RequestOptionalParam<M, PaginatedRequestParams>, String> {
    fields(params).map(RequestOptionalParam::with_param)
}

/// A notification cannot be refused, so one with bad parameters counts as unknown.
pub fn notification(method: &str, params: Params) -> ClientNotification {
    match (method, serde_json::from_value(params.others.into())) {
        ("notifications/cancelled", Ok(params)) => {
            ClientNotification::CancelledNotification(Notification::new(params))
        }
        ("notifications/initialized", _) => {
            ClientNotification::InitializedNotification(NotificationNoParam::default())
        }
        _ => ClientNotification::CustomNotification(CustomNotification::new(method, None)),
    }
}

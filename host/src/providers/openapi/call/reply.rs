//! What a response holds, in the form that a result gives it.

use encoding_rs::{Encoding, UTF_8};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use mime::Mime;

use crate::json::{Json, Kind};
use crate::model::{Body, Content, Media, ResourceContents};

/// They say where a new thing or the API's own next page is, or when to try again.
const TELLING_HEADERS: [&str; 3] = ["location", "link", "retry-after"];

/// The formats that models take as images.
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub enum Payload {
    Empty,
    /// JSON has lost its white space, and nothing else.
    Text {
        text: String,
        is_object: bool,
    },
    Binary(Content),
}

impl Payload {
    /// `uri` names the bytes if they are neither text nor media.
    pub fn read(headers: &HeaderMap, data: Vec<u8>, uri: String) -> Self {
        if data.is_empty() {
            return Self::Empty;
        }
        let declared = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let media = declared.and_then(|it| it.parse::<Mime>().ok());
        let media = media.unwrap_or(mime::APPLICATION_OCTET_STREAM);
        let (mime_type, extra) = (media.essence_str().to_owned(), None);
        if IMAGES.contains(&media.essence_str()) || media.type_() == mime::AUDIO {
            let block = Media {
                data,
                mime_type,
                extra,
            };
            return Self::Binary(match media.type_() == mime::AUDIO {
                true => Content::Audio(block),
                false => Content::Image(block),
            });
        }
        let charset = media.get_param(mime::CHARSET);
        let encoding = charset.and_then(|it| Encoding::for_label(it.as_str().as_bytes()));
        let (text, _, is_malformed) = encoding.unwrap_or(UTF_8).decode(&data);
        if is_malformed || text.contains('\0') {
            return Self::Binary(Content::Embedded(ResourceContents {
                mime_type: Some(mime_type),
                body: Body::Binary(data),
                uri,
                extra,
            }));
        }
        let is_json = media.subtype() == mime::JSON || media.suffix() == Some(mime::JSON);
        match is_json.then(|| Json::parse(&text)) {
            Some(Ok(json)) => Self::Text {
                is_object: json.root().kind() == Kind::Object,
                text: json.into_text(),
            },
            _ => Self::Text {
                text: text.into_owned(),
                is_object: false,
            },
        }
    }
}

/// The status, and the headers that a caller can act on. With `all`, every header but cookies.
pub fn head(status: StatusCode, headers: &HeaderMap, all: bool) -> Vec<String> {
    let is_shown = |name: &str| TELLING_HEADERS.contains(&name) || (all && name != "set-cookie");
    let shown = headers.iter().filter(|(name, _)| is_shown(name.as_str()));
    let lines =
        shown.map(|(name, value)| format!("{name}: {}", String::from_utf8_lossy(value.as_bytes())));
    let reason = status.canonical_reason().unwrap_or_default();
    let first = format!("HTTP {} {reason}", status.as_u16());
    std::iter::once(first.trim_end().to_owned())
        .chain(lines)
        .collect()
}

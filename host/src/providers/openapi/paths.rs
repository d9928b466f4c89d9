//! Path templates such as `/users/{id}`, and the rule that a value stays in its place.

use std::collections::HashMap;

use http::Method;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

/// What a URL's path or query cannot hold as it is.
const NOT_IN_URL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'|');

pub struct Template {
    /// Encoded. Between each two stands one of `variables`.
    literals: Vec<String>,
    pub variables: Vec<String>,
    /// Some documents tell operations apart by a fixed query.
    pub query: Option<String>,
}

impl Template {
    pub fn parse(path: &str) -> Result<Self, String> {
        let encoded = |text: &str| utf8_percent_encode(text, NOT_IN_URL).to_string();
        let path = path.split('#').next().unwrap_or_default();
        let (mut rest, query) = match path.split_once('?') {
            Some((path, query)) => (path, Some(encoded(query))),
            None => (path, None),
        };
        if !rest.starts_with('/') {
            return Err("its path does not start with `/`".into());
        }
        if decoded(rest).split('/').any(is_dots) {
            return Err("its path holds `.` or `..` as a segment".into());
        }
        if query.as_ref().is_some_and(|query| query.contains('{')) {
            return Err("its path has a variable after a `?`".into());
        }
        let (mut literals, mut variables) = (Vec::new(), Vec::new());
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after
                .split_once('}')
                .ok_or("its path has a `{` left open")?;
            literals.push(encoded(before));
            variables.push(name.to_owned());
            rest = after;
        }
        literals.push(encoded(rest));
        Ok(Self {
            literals,
            variables,
            query,
        })
    }

    /// `values` are encoded, one for each variable.
    fn with(&self, values: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let mut path = self.literals[0].clone();
        for (value, literal) in values.into_iter().zip(&self.literals[1..]) {
            path.extend([value.as_ref(), literal.as_str()]);
        }
        path
    }

    fn shape(&self) -> Shape {
        let pattern = decoded(&self.with(std::iter::repeat("*")));
        Shape {
            segments: segments(&pattern).map(String::from).collect(),
            fixed: segments(&pattern)
                .map(|it| 1 + it.replace('*', "").len())
                .sum(),
        }
    }
}

/// A template as a server's router would see it.
struct Shape {
    /// With `*` for each variable.
    segments: Vec<String>,
    /// How much of a path it fixes. Of two templates that match, the one that fixes more wins.
    fixed: usize,
}

/// Every operation of the document, selected or not.
#[derive(Default)]
pub struct Routes(HashMap<(Method, usize), Vec<Shape>>);

impl Routes {
    pub fn add(&mut self, method: &Method, template: &Template) {
        let shape = template.shape();
        let key = (routed_as(method), shape.segments.len());
        self.0.entry(key).or_default().push(shape);
    }

    /// The path for these encoded values, unless they could lead to another operation.
    ///
    /// Encoding is not enough: many servers decode `%2F` before they route, and `/users/me` is
    /// not `/users/{id}` with the id `me`.
    pub fn fill(
        &self,
        method: &Method,
        template: &Template,
        values: &[String],
    ) -> Result<String, String> {
        let path = template.with(values);
        let seen = decoded(&path);
        let seen: Vec<&str> = segments(&seen).collect();
        let is_blank = |value: &String| segments(&decoded(value)).next().is_none();
        if values.iter().any(is_blank) || seen.iter().copied().any(is_dots) {
            return Err(
                "a value in the path cannot be empty, or hold `.` or `..` as a segment".into(),
            );
        }
        let own = template.shape();
        let has_grown = seen.len() != own.segments.len();
        let is_rival = |other: &Shape| {
            let mut pairs = other.segments.iter().zip(&seen);
            (has_grown || other.fixed > own.fixed)
                && pairs.all(|(pattern, segment)| matches(pattern, segment))
        };
        let others = self.0.get(&(routed_as(method), seen.len()));
        if others.is_some_and(|others| others.iter().any(is_rival)) {
            return Err("a value in the path would make it the path of another operation".into());
        }
        Ok(path)
    }
}

fn routed_as(method: &Method) -> Method {
    match *method == Method::HEAD {
        true => Method::GET,
        false => method.clone(),
    }
}

/// A path as the most lenient server reads it.
fn decoded(path: &str) -> String {
    let path = percent_decode_str(path).decode_utf8_lossy();
    path.replace('\\', "/").to_ascii_lowercase()
}

fn segments(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty())
}

/// Java's servers drop what follows a `;`.
fn is_dots(segment: &str) -> bool {
    matches!(segment.split(';').next(), Some("." | ".."))
}

/// Whether `text` fits `pattern`, in which `*` stands for any text.
pub fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(start).and_then(|it| it.strip_suffix(end));
    let skip = |text, piece| str::split_once(text, piece).map(|(_, after)| after);
    inside.is_some_and(|inside| middle.split('*').try_fold(inside, skip).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, text, fits) in [
            ("*", "", true),
            ("a*a", "a", false),
            ("a*b*c", "abc", true),
            ("a*b*c", "axxc", false),
            ("*.json", "x.json", true),
            ("list", "lists", false),
        ] {
            assert_eq!(matches(pattern, text), fits, "{pattern} {text}");
        }
    }
}

//! Builds documents from the parser's events, without recursion.

use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError};
use serde_json::{Map, Value as Json};

use super::document::Lines;
use super::{Document, Error, Limits, MIB, YamlFault, scalar};

/// What a value weighs besides its text, so that many empty values count too.
const NODE_WEIGHT: usize = 32;

#[derive(Clone)]
struct Node {
    value: Json,
    lines: Lines,
    weight: usize,
    /// How many collections deep it goes.
    height: usize,
    is_merge_key: bool,
}

impl Node {
    fn new(value: Json, line: usize) -> Self {
        let weight = NODE_WEIGHT + value.as_str().map_or(0, str::len);
        let height = usize::from(value.is_array() || value.is_object());
        Self { value, lines: Lines { line, ..Lines::default() }, weight, height, is_merge_key: false }
    }
}

/// A collection whose end has not come yet.
struct Open {
    node: Node,
    anchor: usize,
    /// The key that waits for its value.
    key: Option<Node>,
    merged: Vec<Node>,
}

impl Open {
    fn add(&mut self, child: Node) -> Result<(), Error> {
        let Node { value, lines, weight, height, .. } = &mut self.node;
        *weight = weight.saturating_add(child.weight);
        *height = (*height).max(child.height + 1);
        match (value, self.key.take()) {
            (Json::Array(items), _) => {
                lines.children.insert(items.len().to_string(), child.lines);
                items.push(child.value);
            }
            (Json::Object(_), Some(key)) if key.is_merge_key => self.merged.push(child),
            (Json::Object(entries), Some(key)) => {
                let line = key.lines.line;
                let key = match key.value {
                    Json::String(key) => key,
                    key @ (Json::Bool(_) | Json::Number(_)) => key.to_string(),
                    _ => return Err(Error { line, cause: YamlFault::UnusableKey }),
                };
                if let Some(first) = lines.children.get(&key) {
                    return Err(Error { line, cause: YamlFault::RepeatedKey { key, first_line: first.line } });
                }
                lines.children.insert(key.clone(), Lines { line, ..child.lines });
                entries.insert(key, child.value);
            }
            _ => self.key = Some(child),
        }
        Ok(())
    }

    /// A map's own keys win over merged ones, and an earlier source over a later.
    fn close(mut self) -> Result<Node, Error> {
        let Json::Object(entries) = &mut self.node.value else { return Ok(self.node) };
        for Node { value, mut lines, .. } in self.merged {
            let line = lines.line;
            let sources = match value {
                Json::Array(items) => {
                    let lines_of = |index: usize| lines.children.remove(&index.to_string()).unwrap_or_default();
                    items.into_iter().zip((0..).map(lines_of)).collect()
                }
                value => vec![(value, lines)],
            };
            for (source, mut lines) in sources {
                let Json::Object(source) = source else { return Err(Error { line, cause: YamlFault::UnusableMerge }) };
                for (key, value) in source {
                    let lines = lines.children.remove(&key).unwrap_or_default();
                    self.node.lines.children.entry(key.clone()).or_insert(lines);
                    entries.entry(key).or_insert(value);
                }
            }
        }
        Ok(self.node)
    }
}

pub(super) fn documents(text: &str, limits: Limits) -> Result<Vec<Document>, Error> {
    let options = granit_parser::options! { emit_comments: false, block_scalar_eof_without_line_feed: true };
    let mut documents = Vec::new();
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, Node> = HashMap::new();
    let mut allowance = limits.alias_mebibytes.saturating_mul(MIB);
    let mut copy = |node: &Node, line| {
        let runaway = Error { line, cause: YamlFault::RunawayAliases(limits.alias_mebibytes) };
        allowance = allowance.checked_sub(node.weight).ok_or(runaway)?;
        Ok(node.clone())
    };
    for event in Parser::new_from_str_with_options(text.trim_start_matches('\u{feff}'), options) {
        let (event, span) = event.map_err(|error| syntax_error(&error, text, limits))?;
        let line = span.start.line();
        let too_deep = || Error { line, cause: YamlFault::TooDeep(limits.depth) };
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_plain = style == ScalarStyle::Plain;
                let is_merge_key = is_plain && text == "<<";
                let value = scalar::read(text, is_plain, tag.as_deref()).map_err(|cause| Error { line, cause })?;
                (Node { is_merge_key, ..Node::new(value, line) }, anchor)
            }
            Event::Alias(anchor) => {
                let node = anchors.get(&anchor).ok_or(Error { line, cause: YamlFault::Cycle })?;
                if open.len() + node.height > limits.depth {
                    return Err(too_deep());
                }
                let mut node = copy(node, line)?;
                node.lines.line = line;
                (node, 0)
            }
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                if open.len() >= limits.depth {
                    return Err(too_deep());
                }
                let is_map = matches!(event, Event::MappingStart(..));
                let empty = if is_map { Json::Object(Map::new()) } else { Json::Array(Vec::new()) };
                open.push(Open { node: Node::new(empty, line), anchor, key: None, merged: Vec::new() });
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(ended) = open.pop() else { continue };
                let anchor = ended.anchor;
                (ended.close()?, anchor)
            }
            _ => continue,
        };
        if anchor != 0 {
            anchors.insert(anchor, copy(&node, line)?);
        }
        match open.last_mut() {
            Some(parent) => parent.add(node)?,
            None if node.value.is_null() => {}
            None => documents.push(Document { value: node.value, line: node.lines.line, lines: node.lines }),
        }
    }
    Ok(documents)
}

/// The parser notices a stray character only at the next key, so the line before is looked at too.
fn syntax_error(error: &ScanError, text: &str, limits: Limits) -> Error {
    let line = error.marker().line();
    let syntax = |line, cause: &str| Error { line, cause: YamlFault::Syntax(cause.to_owned()) };
    let mut nearby = (1..).zip(text.lines()).skip(line.saturating_sub(2)).take(2);
    if let Some((line, _)) = nearby.clone().find(|(_, text)| text.contains('\u{a0}')) {
        return syntax(line, "it has a no-break space, as text copied from a web page may; type a plain space");
    }
    if let Some((line, _)) = nearby.find(|(_, text)| text.starts_with("```")) {
        return syntax(line, "it is a Markdown code fence; remove it");
    }
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => Error { line, cause: YamlFault::TooDeep(limits.depth) },
        ErrorKind::TabInBlockIndentation | ErrorKind::TabInIndentation | ErrorKind::TabNotAllowed => {
            syntax(line, "YAML does not allow a tab here; indent with spaces")
        }
        ErrorKind::UnexpectedCharacter { .. } => syntax(line, "a value starts with a reserved character; quote it"),
        kind => syntax(line, &kind.to_string()),
    }
}

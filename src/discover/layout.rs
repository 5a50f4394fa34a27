//! Lays terms out as `terraform fmt` would. `hcl-edit` does the quoting and the writing.

use hcl_edit::expr::{
    Array, Expression, FuncArgs, FuncCall, Object, ObjectKey, ObjectValue, ObjectValueTerminator, Traversal,
    TraversalOperator,
};
use hcl_edit::structure::{Attribute, Block, BlockLabel, Body};
use hcl_edit::template::{Element, Interpolation, StringTemplate};
use hcl_edit::{Decorate, Decorated, Ident, Spanned};
use serde_json::Value as Json;

use super::term::{Term, TermEntries};

/// The widest that a list or a map is on one line.
const WIDTH: usize = 100;

fn pad(depth: usize) -> String {
    "  ".repeat(depth)
}

fn ident(name: &str) -> Ident {
    Ident::new_sanitized(name)
}

/// The text of a file that has these blocks.
pub fn file(blocks: impl IntoIterator<Item = Block>) -> String {
    let mut body = Body::new();
    for mut block in blocks {
        if !body.is_empty() {
            block.decor_mut().set_prefix("\n");
        }
        body.push(block);
    }
    body.to_string()
}

/// `depth` is the number of blocks around it. A `for_each` or `depends_on` stands apart from the other attributes.
pub fn block(kind: &str, labels: &[&str], entries: &TermEntries, depth: usize) -> Block {
    let mut block = Block::new(ident(kind));
    block.labels = labels.iter().map(|label| BlockLabel::from(*label)).collect();
    let is_apart = |name: &str| kind == "resource" && ["for_each", "depends_on"].contains(&name);
    for paragraph in entries.chunk_by(|a, b| !is_apart(&a.0) && !is_apart(&b.0)) {
        let mut gap = if block.body.is_empty() { "" } else { "\n" };
        let lines = paragraph.iter().map(|(name, value)| (name.len(), expression(value, depth + 1))).collect();
        for ((name, _), (spaces, value)) in paragraph.iter().zip(aligned(lines)) {
            let mut key = Decorated::new(ident(name));
            key.decor_mut().set_suffix(spaces);
            let mut attribute = Attribute::new(key, value);
            attribute.decor_mut().set_prefix(format!("{}{}", std::mem::take(&mut gap), pad(depth + 1)));
            block.body.push(attribute);
        }
    }
    block.decor_mut().set_prefix(pad(depth));
    block.body.decor_mut().set_suffix(pad(depth));
    block
}

/// From each key's width and its value to the spaces after the key. A value of several lines ends a run of aligned ones.
fn aligned(lines: Vec<(usize, Expression)>) -> Vec<(String, Expression)> {
    let shapes: Vec<_> = lines.iter().map(|(width, value)| (*width, value.to_string().contains('\n'))).collect();
    let spaces = shapes.chunk_by(|a, b| !a.1 && !b.1).flat_map(|run| {
        let widest = run.iter().map(|(width, _)| *width).max().unwrap_or_default();
        run.iter().map(move |(width, _)| " ".repeat(widest - width + 1))
    });
    spaces.zip(lines.into_iter().map(|(_, value)| value)).collect()
}

fn expression(term: &Term, depth: usize) -> Expression {
    let flat = on_one_line(term);
    if flat.to_string().len() + 2 * depth <= WIDTH {
        return flat;
    }
    match term {
        Term::Map(entries) => object_in_lines(entries, depth),
        Term::List(items) => match items.as_slice() {
            [Term::Map(entries)] => Array::from(vec![object_in_lines(entries, depth)]).into(),
            items => array_in_lines(items, depth),
        },
        Term::Call(name, argument) => call(name, expression(argument, depth)),
        _ => flat,
    }
}

fn object_in_lines(entries: &TermEntries, depth: usize) -> Expression {
    let mut object = Object::new();
    let lines = entries.iter().map(|(name, value)| (key(name).1, expression(value, depth + 1))).collect();
    for ((name, _), (spaces, value)) in entries.iter().zip(aligned(lines)) {
        let (mut key, mut value) = (key(name).0, ObjectValue::new(value));
        key.decor_mut().set_prefix(format!("\n{}", pad(depth + 1)));
        key.decor_mut().set_suffix(spaces);
        value.set_terminator(ObjectValueTerminator::None);
        object.insert(key, value);
    }
    object.set_trailing(format!("\n{}", pad(depth)));
    object.into()
}

/// Plain values share lines, and any other item has its own.
fn array_in_lines(items: &[Term], depth: usize) -> Expression {
    let (mut array, mut column) = (Array::new(), WIDTH);
    for item in items {
        let mut value = expression(item, depth + 1);
        let width = if matches!(item, Term::Literal(_)) { value.to_string().len() + 2 } else { WIDTH };
        if column + width > WIDTH {
            value.decor_mut().set_prefix(format!("\n{}", pad(depth + 1)));
            column = 2 * depth;
        }
        column += width;
        array.push(value);
    }
    array.set_trailing_comma(true);
    array.set_trailing(format!("\n{}", pad(depth)));
    array.into()
}

/// A key, and its width.
fn key(name: &str) -> (ObjectKey, usize) {
    let is_bare = name.is_ascii() && !["for", "null", "true", "false"].contains(&name);
    match Ident::try_new(name).ok().filter(|_| is_bare) {
        Some(ident) => (ident.into(), name.len()),
        None => (quoted(name).into(), quoted(name).to_string().chars().count()),
    }
}

/// `hcl-edit` fails to escape a second `${` or `%{` that follows a `$` or a `%`, so each starts a literal of its own.
fn quoted(text: &str) -> Expression {
    let mut cuts: Vec<_> =
        ["${", "%{"].iter().flat_map(|marker| text.match_indices(marker)).map(|(at, _)| at).collect();
    cuts.extend([0, text.len()]);
    cuts.sort_unstable();
    let pieces = cuts.windows(2).map(|cut| Element::Literal(Spanned::new(text[cut[0]..cut[1]].to_owned())));
    pieces.collect::<StringTemplate>().into()
}

fn call(name: &str, argument: Expression) -> Expression {
    FuncCall::new(ident(name), FuncArgs::from(vec![argument])).into()
}

fn on_one_line(term: &Term) -> Expression {
    match term {
        Term::Literal(Json::String(text)) => quoted(text),
        Term::Literal(Json::Bool(flag)) => (*flag).into(),
        Term::Literal(other) => other.as_i64().map_or_else(|| other.to_string().into(), Expression::from),
        Term::List(items) => items.iter().map(on_one_line).collect::<Array>().into(),
        Term::Map(entries) => {
            let mut object = Object::new();
            for (position, (name, value)) in entries.iter().enumerate() {
                let (mut key, mut value) = (key(name).0, ObjectValue::new(on_one_line(value)));
                key.decor_mut().set_prefix(" ");
                if position + 1 == entries.len() {
                    value.set_terminator(ObjectValueTerminator::None);
                    object.set_trailing(" ");
                }
                object.insert(key, value);
            }
            object.into()
        }
        Term::Reference { start, key, end } => {
            let (root, rest) = start.split_once('.').unwrap_or((start, ""));
            let steps = |names: &str| -> Vec<_> {
                let names = names.split('.').filter(|name| !name.is_empty());
                names.map(|name| TraversalOperator::GetAttr(Decorated::new(ident(name)))).collect()
            };
            let index = key.iter().map(|key| TraversalOperator::Index(on_one_line(key)));
            let steps = steps(rest).into_iter().chain(index).chain(steps(end));
            Traversal::new(ident(root), steps.map(Decorated::new).collect()).into()
        }
        Term::Call(name, argument) => call(name, on_one_line(argument)),
        Term::Path(name) => {
            let folder = on_one_line(&Term::variable("path.module")).decorated(("", ""));
            let folder = Element::Interpolation(Interpolation::new(folder));
            StringTemplate::from(vec![folder, Element::Literal(Spanned::new(format!("/{name}")))]).into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let cases = [
            ("", r#""""#),
            ("a \"b\"\n\\", r#""a \"b\"\n\\""#),
            ("${a} 50%${path.cwd}", r#""$${a} 50%$${path.cwd}""#),
            ("${a} $${b} $%{c}", r#""$${a} $$${b} $%%{c}""#),
        ];
        for (text, expected) in cases {
            assert_eq!(quoted(text).to_string(), expected);
        }
    }
}

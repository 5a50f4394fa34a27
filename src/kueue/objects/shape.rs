//! Walks an object beside its kind's fields.

use serde_json::Value as Json;

use super::Violation;
use super::api::{Content, Field};
use crate::diagnostic::{Path, Severity};
use crate::kueue::selector;
use crate::syntax::quantity::Quantity;
use crate::syntax::suggest;

pub fn check_fields(fields: &[Field], object: &Json, at: &Path, found: &mut Vec<Violation>) {
    for field in fields {
        let at = at.attribute(field.name);
        match &object[field.name] {
            Json::Null if field.required => found.push(Violation::new(&at, "It is required.").unless([at])),
            Json::Null => {}
            value => check(&field.content, value, &at, found),
        }
    }
    // A newer Kueue may know other fields, so only a near miss is worth a word.
    let keys = object.as_object().into_iter().flat_map(|entries| entries.keys());
    for key in keys.filter(|key| fields.iter().all(|field| field.name != *key)) {
        if let Some(near) = suggest::nearest(key, fields.iter().map(|field| field.name)) {
            let text = format!("The provider knows no such field. Did you mean {near:?}?");
            found.push(Violation { severity: Severity::Warning, ..Violation::new(&at.attribute(key), text) });
        }
    }
}

fn check(content: &Content, value: &Json, at: &Path, found: &mut Vec<Violation>) {
    let too_many = |count: usize, most: usize| {
        if count > most {
            Err(format!("It has {count} entries, and Kueue allows {most}. Remove some."))
        } else {
            Ok(())
        }
    };
    let verdict = match (content, value) {
        (Content::Text(format), Json::String(text)) => format(text),
        (Content::OneOf(choices), Json::String(text)) if choices.contains(&text.as_str()) => Ok(()),
        (Content::OneOf(choices), _) => Err(format!("{value} is not allowed. Choose from: {}.", choices.join(", "))),
        (Content::Integer(least, most), _) => match value.as_i64() {
            Some(number) if (least..=most).contains(&&number) => Ok(()),
            _ => Err(format!("It must be a whole number from {least} to {most}.")),
        },
        (Content::Quantity, _) => match Quantity::from_json(value) {
            Ok(quantity) if quantity < Quantity::ZERO => Err(format!("{quantity} is negative. Use 0 or more.")),
            other => other.map(drop).map_err(|cause| cause.to_string()),
        },
        (Content::Selector, _) => {
            found.extend(
                selector::validate(value).into_iter().map(|text| Violation::new(at, text).unless([at.clone()])),
            );
            Ok(())
        }
        (Content::List(item, least, most), Json::Array(items)) => {
            if items.len() < *least {
                found.push(Violation::new(at, "It is empty. Give at least one entry.").unless([at.clone()]));
            }
            items.iter().enumerate().for_each(|(index, value)| check(item, value, &at.index(index), found));
            too_many(items.len(), *most)
        }
        (Content::Map(key_format, value_format, most), Json::Object(entries)) => {
            for (key, value) in entries {
                found.extend(key_format(key).err().map(|text| Violation::new(&at.key(key), text)));
                check(&Content::Text(*value_format), value, &at.key(key), found);
            }
            too_many(entries.len(), *most)
        }
        (Content::Object(fields), Json::Object(_)) => return check_fields(fields, value, at, found),
        (Content::Text(_), _) => Err("It must be a string. Quote it.".to_owned()),
        (Content::List(..), _) => Err("It must be a list.".to_owned()),
        (Content::Map(..) | Content::Object(_), _) => Err("It must be a map.".to_owned()),
    };
    found.extend(verdict.err().map(|text| Violation::new(at, text)));
}

pub fn drop_defaults(fields: &[Field], object: &mut Json) {
    let Some(entries) = object.as_object_mut() else { return };
    for field in fields {
        let Some(value) = entries.get_mut(field.name) else { continue };
        if let Content::Object(inner) = field.content {
            drop_defaults(inner, value);
        }
        let is_empty = match field.content {
            Content::List(..) => value.as_array().is_some_and(Vec::is_empty),
            Content::Map(..) => value.as_object().is_some_and(serde_json::Map::is_empty),
            _ => false,
        };
        if is_empty || field.default == Some(&value.to_string()) {
            entries.remove(field.name);
        }
    }
}

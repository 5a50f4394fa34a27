//! What a scalar means to Go, which follows YAML 1.1.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::Tag;
use serde_json::{Number, Value as Json};

use super::YamlFault;

pub(super) fn read(text: Cow<'_, str>, is_plain: bool, tag: Option<&Tag>) -> Result<Json, YamlFault> {
    let Some(tag) = tag else {
        let typed = if is_plain { typed(&text)? } else { None };
        return Ok(typed.unwrap_or_else(|| text.into()));
    };
    let fits: fn(&Json) -> bool = match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("null") => Json::is_null,
        Some("bool") => Json::is_boolean,
        Some("int") => |value| value.is_i64() || value.is_u64(),
        Some("float") => Json::is_number,
        Some("binary") => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| YamlFault::WrongTag)?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        _ => return Ok(text.into()),
    };
    typed(&text)?.filter(fits).ok_or(YamlFault::WrongTag)
}

/// What unquoted text means, unless that is a string.
pub(super) fn typed(text: &str) -> Result<Option<Json>, YamlFault> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Json::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(false.into()),
        ".nan" | ".NaN" | ".NAN" => return Err(YamlFault::NotFinite),
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return Err(YamlFault::NotFinite),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) => {
            let digits = if text.starts_with('.') { text.to_owned() } else { text.replace('_', "") };
            integer(&digits).or_else(|| float(&digits)).map(Json::Number)
        }
        _ => None,
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn integer(text: &str) -> Option<Number> {
    let magnitude = unsigned(text);
    let (radix, digits) = match magnitude.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if magnitude.starts_with('0') => (8, magnitude),
        _ => (10, magnitude),
    };
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Number::from_i128(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// Go writes a whole float to JSON as an integer, so `1.0` means `1`.
fn float(text: &str) -> Option<Number> {
    let number: f64 = text.parse().ok()?;
    let whole = (number.fract() == 0.0).then(|| Number::from_i128(number as i128)).flatten();
    whole.or_else(|| Number::from_f64(number))
}

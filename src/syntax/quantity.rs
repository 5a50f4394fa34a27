//! Kubernetes quantities, such as `500m` and `2Ti`. Exact: no floating point.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value as Json;

const NANOS: i128 = 1_000_000_000;
/// Kubernetes caps a binary quantity here, and Kueue counts no higher.
const INT64_MAX: i128 = i64::MAX as i128 * NANOS;
/// 1000E, for which Go has no suffix.
const UNWRITABLE: i128 = 10i128.pow(30);
/// From 10⁻⁹ up, by thousands.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

#[derive(Clone, Copy, Debug, Default)]
enum Family {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

/// Compared by value. Displayed as Go writes it back: in its own family of suffixes, with the largest that is exact.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quantity {
    nanos: i128,
    family: Family,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidQuantity {
    #[error(
        "{0:?} is not a quantity. Write a number, alone or with one of the suffixes m, k, M, G, T, Ki, Mi, Gi or Ti, \
         as in 8, \"500m\" or \"64Gi\"."
    )]
    Syntax(String),
    #[error("{0:?} is too large for Kubernetes. Write a smaller quantity.")]
    TooLarge(String),
}

impl Quantity {
    pub const ZERO: Self = Self { nanos: 0, family: Family::Decimal };
    /// `1n`, to which Kubernetes rounds up anything smaller.
    pub const SMALLEST: Self = Self { nanos: 1, family: Family::Decimal };

    /// A quantity as the API takes it: a string or a number.
    pub fn from_json(json: &Json) -> Result<Self, InvalidQuantity> {
        match json {
            Json::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
    }

    pub fn from_thousandths(thousandths: i128) -> Self {
        Self { nanos: thousandths.saturating_mul(NANOS / 1000), family: Family::Decimal }
    }

    /// The value in thousandths, rounded up.
    pub fn thousandths(self) -> i128 {
        -(-self.nanos).div_euclid(NANOS / 1000)
    }

    /// The sum, unless it is more than Kueue can count.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let nanos = self.nanos.checked_add(other.nanos).filter(|sum| sum.abs() <= INT64_MAX)?;
        Some(Self { nanos, family: if self.nanos == 0 { other.family } else { self.family } })
    }

    /// The one text of this value, whichever suffix it was written with. Go leaves that text as it is.
    ///
    /// Binary suffixes start at `Mi`, so that 4096 chips do not read `4Ki`.
    pub fn normal(self) -> String {
        let decimal = Self { family: Family::Decimal, ..self }.to_string();
        if self.nanos % (NANOS << 20) != 0 || self.nanos.abs() > INT64_MAX {
            return decimal;
        }
        let binary = Self { family: Family::Binary, ..self }.to_string();
        if binary.len() < decimal.len() { binary } else { decimal }
    }
}

/// Whether Kubernetes's own kinds hold a quantity at the end of these fields.
pub fn is_held_by(fields: &[&str]) -> bool {
    const MAPS: [&str; 10] = [
        "capacity",
        "default",
        "defaultRequest",
        "hard",
        "limits",
        "max",
        "maxLimitRequestRatio",
        "min",
        "overhead",
        "podFixed",
    ];
    match fields {
        ["spec", "limits", "type"] => false,
        [.., "sizeLimit" | "divisor" | "averageValue"] | [.., "requests", _] => true,
        [.., map, _] => MAPS.contains(map),
        _ => false,
    }
}

/// [`Quantity`] as a schema format.
pub fn check(text: &str) -> Result<(), String> {
    text.parse::<Quantity>().map(drop).map_err(|cause| cause.to_string())
}

impl FromStr for Quantity {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let syntax = || InvalidQuantity::Syntax(text.to_owned());
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
            return Err(syntax());
        }
        let (family, tens, kibis) = read_suffix(suffix).ok_or_else(syntax)?;

        let mut digits: Vec<u32> = whole.chars().chain(fraction.chars()).rev().filter_map(|c| c.to_digit(10)).collect();
        (0..kibis).for_each(|_| times_1024(&mut digits));
        let shift = tens + 9 - i64::from(u32::try_from(fraction.len()).map_err(|_| syntax())?);
        let nanos = match (family, shifted(&digits, shift)) {
            (Family::Binary, nanos) => nanos.unwrap_or(INT64_MAX).min(INT64_MAX),
            (_, Some(nanos)) if nanos < UNWRITABLE => nanos,
            _ => return Err(InvalidQuantity::TooLarge(text.to_owned())),
        };
        Ok(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, family })
    }
}

/// The family, the power of 10 and the power of 1024.
fn read_suffix(suffix: &str) -> Option<(Family, i64, usize)> {
    if let Some((_, tens)) = DECIMAL.iter().zip((-9..).step_by(3)).find(|(name, _)| **name == suffix) {
        return Some((Family::Decimal, tens, 0));
    }
    if let Some(kibis) = BINARY.iter().position(|name| *name == suffix) {
        return Some((Family::Binary, 0, kibis));
    }
    let tens: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((Family::Exponent, tens.into(), 0))
}

/// `digits` are decimal, lowest first.
fn times_1024(digits: &mut Vec<u32>) {
    digits.extend([0; 4]);
    let mut carry = 0;
    for digit in digits {
        carry += *digit * 1024;
        *digit = carry % 10;
        carry /= 10;
    }
}

/// `digits`, lowest first, times ten to the `shift`, rounded up.
fn shifted(digits: &[u32], shift: i64) -> Option<i128> {
    let (dropped, kept) = digits.split_at(usize::try_from(-shift).unwrap_or(0).min(digits.len()));
    let value =
        kept.iter().rev().try_fold(0i128, |value, digit| value.checked_mul(10)?.checked_add((*digit).into()))?;
    match value.checked_add(dropped.iter().any(|digit| *digit != 0).into())? {
        0 => Some(0),
        value => value.checked_mul(10i128.checked_pow(u32::try_from(shift.max(0)).ok()?)?),
    }
}

/// Divides by `base` for as long as that is exact and there is a larger suffix. Returns the steps taken too.
fn reduce(mut value: i128, base: i128, suffixes: &[&'static str]) -> (i128, &'static str, i32) {
    let (mut chosen, mut steps) = (suffixes.first().copied().unwrap_or_default(), 0);
    for suffix in suffixes.iter().skip(1) {
        if value % base != 0 {
            break;
        }
        (value, chosen, steps) = (value / base, suffix, steps + 1);
    }
    (value, chosen, steps)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nanos == 0 {
            return f.write_str("0");
        }
        let is_binary = matches!(self.family, Family::Binary) && self.nanos.abs() >= 1024 * NANOS;
        let (value, suffix, steps) = if is_binary && self.nanos % NANOS == 0 {
            reduce(self.nanos / NANOS, 1024, &BINARY)
        } else {
            reduce(self.nanos, 1000, &DECIMAL)
        };
        match self.family {
            Family::Exponent if !suffix.is_empty() => write!(f, "{value}e{}", steps * 3 - 9),
            _ => write!(f, "{value}{suffix}"),
        }
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

/// In normal form.
impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.normal())
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Json::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn displays_as_go_writes_back() {
        for (text, canonical) in [
            ("12000m", "12"),
            ("1000", "1k"),
            ("0.5", "500m"),
            ("1.5Gi", "1536Mi"),
            ("1024Mi", "1Gi"),
            ("2000G", "2T"),
            ("0.5Ki", "512"),
            ("0.1Ki", "102400m"),
            ("1.953125Ki", "2000"),
            ("12e6", "12e6"),
            ("1E4", "10e3"),
            ("1e0", "1"),
            ("1E", "1E"),
            ("0.0000000001", "1n"),
            ("1e-999", "1e-9"),
            ("-.25", "-250m"),
            ("+007.", "7"),
            ("0Gi", "0"),
            ("0e999", "0"),
            ("9Ei", "9223372036854775807"),
        ] {
            assert_eq!(quantity(text).to_string(), canonical, "{text}");
        }
    }

    #[test]
    fn refuses_what_the_api_refuses() {
        for text in ["", ".", "-", "Gi", "1GB", "1gi", "1K", "1 Gi", "1.2.3", "1e", "1e1.5", "--1", "1ki", "٣"] {
            assert_eq!(text.parse::<Quantity>(), Err(InvalidQuantity::Syntax(text.to_owned())));
        }
        for text in ["1000E", "1e2147483647"] {
            assert_eq!(text.parse::<Quantity>(), Err(InvalidQuantity::TooLarge(text.to_owned())));
        }
    }

    #[test]
    fn equal_values_have_one_normal_form() {
        for (texts, normal) in [
            (["1Gi", "1024Mi", "1073741824"], "1Gi"),
            (["2T", "2e12", "1953125000Ki"], "2T"),
            (["4Ki", "4096", "4096000m"], "4096"),
            (["10000Gi", "10737418240k", "9.765625Ti"], "10000Gi"),
        ] {
            assert_eq!(texts.map(|text| quantity(text).normal()), [normal; 3]);
        }
    }

    #[test]
    fn a_normal_form_keeps_the_value_and_is_canonical() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let suffix = random.choice([&DECIMAL[..8], &BINARY[..5], &["e3", "e-2"]].concat()).unwrap();
            let value = quantity(&format!("{}.{}{suffix}", random.u32(..5000), random.choice([0, 5, 125]).unwrap()));
            let again = quantity(&value.normal());
            assert_eq!((again, again.to_string()), (value, value.normal()));
        }
    }

    #[test]
    fn sums_exactly_up_to_what_kueue_counts() {
        assert_eq!(quantity("0.1").checked_add(quantity("0.2")), Some(quantity("300m")));
        assert_eq!(Quantity::ZERO.checked_add(quantity("1Gi")).unwrap().to_string(), "1Gi");
        assert_eq!(quantity("5E").checked_add(quantity("5E")), None);
    }
}

//! Amounts of resources, counted as Kueue counts them.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::syntax::quantity::Quantity;

/// Thousandths of a resource's unit.
pub type Amount = i128;

pub const ONE: Amount = 1000;

/// A quota of `1P` or more is written to mean that there is no limit.
const UNLIMITED: Amount = 1_000_000_000_000_000 * ONE;

/// By resource.
pub type Amounts = BTreeMap<String, Amount>;

/// One resource of one flavor, which is what a quota is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlavorResource {
    pub flavor: String,
    pub resource: String,
}

impl FlavorResource {
    pub fn new(flavor: &str, resource: &str) -> Self {
        Self { flavor: flavor.to_owned(), resource: resource.to_owned() }
    }

    pub fn is_device(&self) -> bool {
        is_device(&self.resource)
    }
}

/// Nothing for what is not a quantity.
pub fn read(quantity: &Json) -> Option<Amount> {
    Quantity::from_json(quantity).ok().map(of)
}

/// Kueue counts no further than 64 bits, and neither does this.
pub fn of(quantity: Quantity) -> Amount {
    quantity.thousandths().clamp(0, Amount::from(i64::MAX) * ONE)
}

/// As a quantity.
pub fn text(amount: Amount) -> String {
    Quantity::from_thousandths(amount).normal()
}

pub fn is_unlimited(quota: Amount) -> bool {
    quota >= UNLIMITED
}

/// Whether it is an accelerator or another extended resource.
pub fn is_device(resource: &str) -> bool {
    resource.contains('/')
}

/// Accelerators and other extended resources count for more than CPU, and CPU for more than the rest.
pub fn rank(resource: &str) -> u8 {
    match resource {
        _ if is_device(resource) => 2,
        "cpu" => 1,
        _ => 0,
    }
}

pub fn all(list: &BTreeMap<String, Json>) -> impl Iterator<Item = (String, Amount)> {
    list.iter().filter_map(|(resource, quantity)| Some((resource.clone(), read(quantity)?)))
}

/// Kueue counts CPU in thousandths, and rounds every other resource up to whole units.
pub fn rounded(resource: &str, amount: Amount) -> Amount {
    if resource == "cpu" { amount } else { amount.saturating_add(ONE - 1) / ONE * ONE }
}

pub fn add<K: Ord>(sum: &mut BTreeMap<K, Amount>, more: impl IntoIterator<Item = (K, Amount)>) {
    for (key, amount) in more {
        let total = sum.entry(key).or_default();
        *total = total.saturating_add(amount);
    }
}

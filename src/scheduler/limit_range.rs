//! A LimitRange: the defaults that it gives a namespace's containers, and the pods that it refuses.

use serde_json::Value as Json;

use super::amount::{self, Amounts};
use super::pod_set::{Bounds, PodSize};
use super::queues::or_default;
use crate::syntax::json::Lookup;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LimitRange {
    default_limits: Amounts,
    default_requests: Amounts,
    container: Vec<Interval>,
    pod: Vec<Interval>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Interval {
    min: Amounts,
    max: Amounts,
}

fn fill(amounts: &mut Amounts, defaults: &Amounts) {
    defaults.iter().for_each(|(resource, amount)| _ = amounts.entry(resource.clone()).or_insert(*amount));
}

/// A resource of which `more` has more than `less`, among those that both have.
fn exceeding(more: &Amounts, less: &Amounts) -> Option<String> {
    more.iter().find_map(|(resource, amount)| (amount > less.get(resource)?).then(|| resource.clone()))
}

impl LimitRange {
    pub fn read(object: &Json) -> Self {
        let mut range = Self::default();
        for item in object.items(&["spec", "limits"]) {
            let [mut limits, mut requests, min, max] = ["default", "defaultRequest", "min", "max"]
                .map(|field| amount::all(&or_default(&item[field])).collect::<Amounts>());
            match item.text(&["type"]) {
                "Container" => {
                    // The API server fills these in, and a planned object has not been there yet.
                    fill(&mut limits, &max);
                    fill(&mut requests, &limits);
                    fill(&mut requests, &min);
                    fill(&mut range.default_limits, &limits);
                    fill(&mut range.default_requests, &requests);
                    range.container.push(Interval { min, max });
                }
                "Pod" => range.pod.push(Interval { min, max }),
                _ => {}
            }
        }
        range
    }

    pub fn fill(&self, container: &mut Bounds) {
        fill(&mut container.limits, &self.default_limits);
        fill(&mut container.requests, &self.default_requests);
    }

    /// The resource for which it refuses a pod that has its defaults already.
    pub fn refuses(&self, pod: &PodSize) -> Option<String> {
        let of_container = pod.containers.iter().find_map(|(_, bounds)| {
            let outside =
                |range: &Interval| range.excludes(&bounds.requests).or_else(|| range.excludes(&bounds.limits));
            exceeding(&bounds.requests, &bounds.limits).or_else(|| self.container.iter().find_map(outside))
        });
        of_container.or_else(|| self.pod.iter().find_map(|range| range.excludes(&pod.requests())))
    }
}

impl Interval {
    fn excludes(&self, amounts: &Amounts) -> Option<String> {
        exceeding(amounts, &self.max).or_else(|| exceeding(&self.min, amounts))
    }
}

//! Each quota that a change moves, beside what is in use.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use super::scope::ChangeScope;
use crate::scheduler::amount::{self, Amount, FlavorResource};
use crate::scheduler::quota::Tree;
use crate::scheduler::setup::{Edit, Setup};
use crate::scheduler::workload::Workload;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaUse {
    pub cluster: String,
    pub queue: String,
    pub of: FlavorResource,
    /// The nominal quota. It is unset where the queue does not list the flavor and the resource.
    pub before: Option<Amount>,
    pub after: Option<Amount>,
    /// The most that the queue can have with borrowing, if the change lowers that below what is in use.
    pub ceiling: Option<Amount>,
    /// What admitted jobs hold, and those that await their checks.
    pub used: Amount,
}

impl QuotaUse {
    /// Whether the change leaves more in use than the queue is entitled to.
    pub fn is_exceeded(&self) -> bool {
        self.ceiling.is_some() || (self.after < self.before && self.used > self.after.unwrap_or_default())
    }
}

/// The trees that have one of these queues, by queue.
fn trees<'a>(setup: &'a Setup, queues: &BTreeSet<String>) -> BTreeMap<&'a str, Rc<Tree<'a>>> {
    let mut trees = BTreeMap::new();
    for members in setup.trees().into_values().filter(|members| members.iter().any(|name| queues.contains(*name))) {
        let tree = Rc::new(Tree::new(setup, &members));
        trees.extend(members.into_iter().map(|name| (name, tree.clone())));
    }
    trees
}

pub fn changes(cluster: &str, scope: &ChangeScope, workloads: &[Arc<Workload>]) -> Vec<QuotaUse> {
    let mut held = BTreeMap::<&str, BTreeMap<FlavorResource, Amount>>::new();
    for (queue, workload) in workloads.iter().filter_map(|workload| Some((workload.reserved_in()?, workload))) {
        amount::add(held.entry(queue).or_default(), workload.usage().iter().cloned());
    }
    let (earlier, later) = (trees(&scope.before, &scope.touched), trees(&scope.after, &scope.touched));
    let mut found = Vec::new();
    for name in &scope.touched {
        let (Some(last), Some(next)) = (scope.before.queues.get(name), scope.after.queues.get(name)) else { continue };
        // The Workloads are the fresher source, where they were read.
        let usage = held.get(name.as_str()).or(scope.loads.get(name).and_then(|load| load.reserved.as_ref()));
        for of in last.share.quotas.keys().chain(next.share.quotas.keys()).collect::<BTreeSet<_>>() {
            let used = usage.and_then(|usage| usage.get(of)).copied().unwrap_or_default();
            let [before, after] = [last, next].map(|queue| queue.share.quotas.get(of).map(|quota| quota.nominal));
            let [was, will_be] = [&earlier, &later].map(|trees| {
                let tree = trees.get(name.as_str())?;
                Some(tree.ceiling(tree.node(name)?, tree.slot(of)?))
            });
            let ceiling = will_be.filter(|most| *most < used && will_be < was);
            if before != after || ceiling.is_some() {
                let (cluster, queue) = (cluster.to_owned(), name.clone());
                found.push(QuotaUse { cluster, queue, of: of.clone(), before, after, ceiling, used });
            }
        }
    }
    found
}

pub fn of_new_queues<'a>(cluster: &str, before: &Setup, edits: impl Iterator<Item = &'a Edit>) -> Vec<QuotaUse> {
    let mut found = Vec::new();
    for edit in edits {
        if let Edit::Queue(name, Some(queue)) = edit
            && !before.queues.contains_key(name)
        {
            found.extend(queue.share.quotas.iter().map(|(of, quota)| {
                let (cluster, queue, after) = (cluster.to_owned(), name.clone(), Some(quota.nominal));
                QuotaUse { cluster, queue, of: of.clone(), before: None, after, ceiling: None, used: 0 }
            }));
        }
    }
    found
}

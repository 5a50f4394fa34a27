//! What is wrong with a fleet: on each cluster, and between them. Pure.

use std::collections::BTreeMap;
use std::fmt;

use super::{ClusterHealth, RunningController, Unread};
use crate::kueue::frameworks;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Empty if it is the whole fleet's.
    pub clusters: Vec<String>,
    pub text: String,
}

impl Problem {
    pub fn on(cluster: &str, text: impl fmt::Display) -> Self {
        Self { clusters: vec![cluster.to_owned()], text: text.to_string() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.clusters.is_empty() {
            true => f.write_str(&self.text),
            false => write!(f, "{}: {}", self.clusters.join(", "), self.text),
        }
    }
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cannot be read: {}", self.what, self.error)
    }
}

/// The problems of the clusters that answered, but for what could not be read there.
pub fn of_fleet(clusters: &BTreeMap<&str, &ClusterHealth>, manager: Option<&str>) -> Vec<Problem> {
    let manager = manager.and_then(|name| clusters.get(name));
    let mut problems = Vec::new();
    for (name, health) in clusters {
        let unready = health.controllers().filter_map(|controller| {
            Some(format!("{} is not ready: {}", controller.operator, controller.trouble.as_ref()?))
        });
        let lacked = manager.into_iter().flat_map(|manager| manager.frameworks.difference(&health.frameworks));
        let lacked = lacked
            .filter(|name| {
                !health.frameworks.is_empty()
                    && !frameworks::is_managed(name, health.frameworks.iter().map(String::as_str))
            })
            .map(|framework| format!("it lacks the manager's framework {framework}"));
        problems.extend(
            unready
                .chain(health.visibility_fault.iter().chain(&health.faults).cloned())
                .chain(lacked)
                .map(|text| Problem::on(name, text)),
        );
    }
    problems.extend(disagreement("Kueue", clusters, |health| &health.kueue));
    problems.extend(disagreement("JobSet", clusters, |health| &health.jobset));
    problems
}

fn disagreement(
    product: &str,
    clusters: &BTreeMap<&str, &ClusterHealth>,
    of: fn(&ClusterHealth) -> &Option<RunningController>,
) -> Option<Problem> {
    let seen = || clusters.iter().filter(|(_, health)| health.has_read(&["Deployment"]));
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    let is_override = |health: &ClusterHealth| of(health).as_ref().is_some_and(|controller| controller.is_override);
    // An override excuses another release, but not a cluster that has none.
    let lacks_it = seen().any(|(_, health)| of(health).is_none());
    for (name, health) in seen().filter(|(_, health)| lacks_it || !is_override(health)) {
        versions.entry(of(health).as_ref().map_or("none", |controller| &controller.version)).or_default().push(*name);
    }
    let groups: Vec<_> = versions.iter().map(|(version, names)| format!("{version} on {}", names.join(", "))).collect();
    let text = format!("{product} versions differ: {}", groups.join("; "));
    (groups.len() > 1).then_some(Problem { clusters: Vec::new(), text })
}

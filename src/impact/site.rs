//! What the prediction is given: each cluster before and after the change, with the jobs that the change can reach.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::scheduler::admission::Admission;
use crate::scheduler::settings::KueueSettings;
use crate::scheduler::setup::Setup;
use crate::scheduler::workload::{Job, Time, Workload};

#[derive(Clone, Default)]
pub struct Site {
    pub before: Arc<Setup>,
    pub after: Arc<Setup>,
    pub workloads: Vec<Arc<Workload>>,
    /// The queues in which preemption is to be judged. They make up whole cohort trees, and all their Workloads are here.
    pub contested: BTreeSet<String>,
    pub jobs: Vec<Arc<Job>>,
}

#[derive(Clone, Default)]
pub struct Sites {
    pub by_cluster: BTreeMap<String, Site>,
    /// The manager's name, whether or not it could be read.
    pub manager: Option<String>,
    pub now: Time,
}

/// Each cluster's rules of admission at each time, with what they have worked out so far.
#[derive(Default)]
pub struct Admissions<'a>(BTreeMap<(&'a str, When), Admission<'a>>);

impl<'a> Admissions<'a> {
    pub fn of(&mut self, cluster: &'a str, site: &'a Site, when: When) -> &mut Admission<'a> {
        let workloads = site.workloads.iter().map(|workload| &**workload);
        self.0.entry((cluster, when)).or_insert_with(|| Admission::new(site.setup(when), &site.before, workloads))
    }
}

/// Before the change, or after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    Before,
    After,
}

impl Site {
    pub fn setup(&self, when: When) -> &Setup {
        match when {
            When::Before => &self.before,
            When::After => &self.after,
        }
    }

    /// Kueue's settings before and after, if it runs at both times.
    pub fn settings(&self) -> Option<(&KueueSettings, &KueueSettings)> {
        Some((self.before.kueue.as_deref()?, self.after.running_kueue()?))
    }

    /// A Workload's priority, which follows a new value of its class.
    pub fn priority(&self, workload: &Workload, when: When) -> i32 {
        let follows = when == When::After && self.after.kueue.as_deref().is_none_or(KueueSettings::rewrites_priorities);
        let class = workload.priority_class.as_deref().filter(|_| follows);
        let value = class.and_then(|class| {
            self.after.priorities.get(class).filter(|value| self.before.priorities.get(class) != Some(value))
        });
        value.copied().unwrap_or(workload.priority)
    }
}

impl Sites {
    pub fn manager(&self) -> Option<(&str, &Site)> {
        let (name, site) = self.by_cluster.get_key_value(self.manager.as_deref()?)?;
        Some((name, site))
    }

    pub fn is_manager(&self, cluster: &str) -> bool {
        self.manager.as_deref() == Some(cluster)
    }

    /// The cluster to which a job on `cluster` was submitted.
    pub fn home<'a>(&'a self, cluster: &'a str, is_copy: bool) -> &'a str {
        self.manager.as_deref().filter(|_| is_copy).unwrap_or(cluster)
    }

    /// The name in `clusters` of the worker behind one of the manager's connections.
    pub fn worker<'a>(&'a self, connection: &'a str) -> &'a str {
        let known = self.manager().and_then(|(_, manager)| {
            manager.before.connections.get(connection).or(manager.after.connections.get(connection))
        });
        known.map_or(connection, |known| &known.worker)
    }
}

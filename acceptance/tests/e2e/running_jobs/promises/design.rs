//! A random cohort tree around the queue `a`, as objects and as the text that the unit tests of the figures read.

use acceptance::prelude::*;
use fastrand::Rng;

use crate::common::job::GPU;

/// No design has this many GPUs on a worker.
pub const TOO_MANY: u32 = 15;

/// A queue, or with a capital letter a cohort.
#[derive(Clone)]
struct Member {
    name: &'static str,
    parent: Option<&'static str>,
    gpus: u32,
    lend: Option<u32>,
    borrow: Option<u32>,
    cpus: Option<u32>,
    flavor: &'static str,
    reclaim: Option<&'static str>,
    weight: u32,
}

/// The cohorts from the top down, then `a`, then the other queues.
#[derive(Clone)]
pub struct Design(Vec<Member>);

impl Member {
    fn is_cohort(&self) -> bool {
        self.name.starts_with(char::is_uppercase)
    }
}

impl Design {
    pub fn random(random: &mut Rng) -> Self {
        let cohorts = [("X", None), ("Y", Some("X")), ("Z", Some(["X", "Y"][random.usize(..2)]))];
        let queues = ["a", "b", "c", "d"].map(|name| (name, Some(["X", "Y", "Y", "Z"][random.usize(..4)])));
        let places = cohorts.into_iter().chain(queues).take(random.usize(6..=7));
        let member = |(name, parent): (&'static str, Option<&'static str>)| {
            let (is_cohort, is_probed) = (name.starts_with(char::is_uppercase), name == "a");
            let gpus = random.u32(if is_probed { 2..=4 } else { 0..=2 - u32::from(is_cohort) });
            let mut limit = |most| (parent.is_some() && random.bool()).then(|| random.u32(0..=most));
            let (lend, borrow) = (limit(if is_cohort { 3 } else { gpus }), limit(3));
            let reclaim = ["Never", "Never", "LowerPriority", "Any", "Any", "Any"][random.usize(..6)];
            let borrows_cpu = is_probed && reclaim == "Any" && random.bool();
            Member {
                name,
                parent,
                gpus,
                lend,
                borrow,
                cpus: (!is_cohort).then_some(if borrows_cpu { 0 } else { 100 }),
                flavor: if name == "d" && random.bool() { "g" } else { "f" },
                reclaim: is_probed.then_some(reclaim),
                weight: random.u32(1..=3),
            }
        };
        Self(places.map(member).collect())
    }

    pub fn nominal(&self) -> u32 {
        self.0.iter().find(|member| member.name == "a").map_or(0, |member| member.gpus)
    }

    /// The same with one more GPU for `a`.
    pub fn larger(&self) -> Self {
        Self(self.0.iter().map(|it| Member { gpus: it.gpus + u32::from(it.name == "a"), ..it.clone() }).collect())
    }

    /// What the manager has of this design and its larger one.
    pub fn summed(&self) -> Self {
        let twice = |figure: Option<u32>| figure.map(|figure| 2 * figure);
        let sum = |it: &Member| Member {
            gpus: 2 * it.gpus + u32::from(it.name == "a"),
            lend: twice(it.lend),
            borrow: twice(it.borrow),
            ..it.clone()
        };
        Self(self.0.iter().map(sum).collect())
    }

    fn cohorts_above(&self, name: &str) -> Vec<&str> {
        let parent = |name: &str| self.0.iter().find(|member| member.name == name)?.parent;
        std::iter::successors(parent(name), |name| parent(name)).collect()
    }

    /// The other queues whose lowest cohort in common with `a` is so many steps above its own.
    pub fn neighbours(&self, steps: usize) -> impl Iterator<Item = &str> {
        let ours = self.cohorts_above("a");
        let others = self.0.iter().filter(|it| !it.is_cohort() && it.name != "a").map(|it| it.name);
        others.filter(move |name| ours.iter().position(|it| self.cohorts_above(name).contains(it)) == Some(steps))
    }

    pub fn text(&self) -> String {
        let entry = |it: &Member| {
            let numbers = [("lend", it.lend), ("borrow", it.borrow), ("cpu", it.cpus)];
            let numbers = numbers.into_iter().filter_map(|(key, value)| Some(format!(" {key}={}", value?)));
            let words =
                [("in", it.parent), ("reclaim", it.reclaim), ("flavor", (it.flavor != "f").then_some(it.flavor))];
            let words = words.into_iter().filter_map(|(key, value)| Some(format!(" {key}={}", value?)));
            format!("{} gpu={}{}", it.name, it.gpus, numbers.chain(words).collect::<String>())
        };
        self.0.iter().map(entry).collect::<Vec<_>>().join("; ")
    }

    /// Each queue gets a LocalQueue of its name in `default`.
    pub fn create(&self, cluster: &Cluster, prefix: &str, check: Option<&str>) -> Result<()> {
        let full = |name: &str| format!("{prefix}-{}", name.to_lowercase());
        for it in &self.0 {
            let mut gpus = json!({ "name": GPU, "nominalQuota": it.gpus });
            json_patch::merge(&mut gpus, &json!({ "lendingLimit": it.lend, "borrowingLimit": it.borrow }));
            let cpus = it.cpus.map(|cpus| json!({ "name": "cpu", "nominalQuota": cpus }));
            let resources: Vec<_> = [gpus].into_iter().chain(cpus).collect();
            let covered: Vec<_> = resources.iter().map(|resource| &resource["name"]).collect();
            let mut spec = json!({
                "resourceGroups": [{ "coveredResources": covered, "flavors": [{ "name": it.flavor, "resources": resources }] }],
                "fairSharing": { "weight": it.weight.to_string() },
            });
            let parent = it.parent.map(full);
            if it.is_cohort() {
                json_patch::merge(&mut spec, &json!({ "parentName": parent }));
                create(cluster, "Cohort", &full(it.name), spec)?;
                continue;
            }
            let more = json!({
                "cohortName": parent, "namespaceSelector": {}, "preemption": { "reclaimWithinCohort": it.reclaim },
                "admissionChecksStrategy": check.map(|name| json!({ "admissionChecks": [{ "name": name }] })),
            });
            json_patch::merge(&mut spec, &more);
            create(cluster, "ClusterQueue", &full(it.name), spec)?;
            create(cluster, "LocalQueue", &full(it.name), json!({ "clusterQueue": full(it.name) }))?;
        }
        Ok(())
    }
}

pub fn create(cluster: &Cluster, kind: &str, name: &str, spec: Value) -> Result<()> {
    let metadata = json!({ "name": name });
    cluster
        .apply(&json!({ "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec }))
        .map(drop)
}

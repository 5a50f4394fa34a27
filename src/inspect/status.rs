//! `status`: what is wrong with a fleet, and who uses what.
//!
//! `read` makes a [`ClusterView`] of each cluster, [`FleetView`] puts them together, and each format has a file.

mod cluster;
pub mod html;
pub mod json;
pub mod markdown;
mod pools;
mod read;
#[cfg(test)]
mod tests;
pub mod text;

use std::collections::{BTreeMap, BTreeSet};

pub use self::cluster::ClusterView;
use self::cluster::JobCounts;
use self::pools::Pool;
pub use self::read::read;
use super::Exit;
use super::terminal::Tone;
use crate::cluster::Error;
use crate::role::Role;
use crate::scheduler::amount;
use crate::scheduler::design::{self, Flaw, FlawKind, FleetDesign};
use crate::snapshot::health::problems::{self, Problem};
use crate::syntax::prose::{counted, listed};

/// A cluster that was asked, and its answer.
#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub name: &'a str,
    pub role: Role,
    pub answer: Result<&'a ClusterView, &'a Error>,
}

pub struct FleetView<'a> {
    clusters: Vec<Asked<'a>>,
    problems: Vec<Problem>,
    /// What could not be read.
    gaps: Vec<Problem>,
    rollouts: Vec<Problem>,
    /// Why a resource that was asked for has no pool. These leave the verdict as it is.
    unshown: Vec<Problem>,
    /// Devices first, each with its cluster's name.
    pools: Vec<(&'a str, &'a Pool)>,
}

/// The headings of [`FleetView::cluster_rows`].
const CLUSTER_COLUMNS: [&str; 8] = ["cluster", "role", "Kubernetes", "Kueue", "JobSet", "running", "waiting", "state"];

/// Stands for a figure that could not be read.
const NOT_KNOWN: &str = "?";

/// Makes one problem of those that differ only in their clusters.
fn merged(problems: impl IntoIterator<Item = Problem>) -> Vec<Problem> {
    let (mut merged, mut positions) = (Vec::<Problem>::new(), BTreeMap::<String, usize>::new());
    for problem in problems {
        match positions.get(&problem.text) {
            Some(position) => merged[*position].clusters.extend(problem.clusters),
            None => {
                positions.insert(problem.text.clone(), merged.len());
                merged.push(problem);
            }
        }
    }
    merged
}

/// `nvidia.com/gpu` is also called `gpu`.
fn is_called(resource: &str, name: &str) -> bool {
    resource.strip_suffix(name).is_some_and(|domain| domain.is_empty() || domain.ends_with('/'))
}

/// `covered` has the resources of all the queues that were read.
fn why_no_pool(asked: &str, covered: &BTreeSet<&str>) -> String {
    if covered.iter().any(|resource| is_called(resource, asked)) {
        return format!("The quota of {asked:?} has no limit, so it has no pool to show.");
    }
    let others = if covered.is_empty() { String::new() } else { format!(" They have {}.", listed(covered, 20)) };
    format!("None of the queues that were read has the resource {asked:?}.{others}")
}

impl<'a> FleetView<'a> {
    /// `resources` are those whose pools are shown, as `nvidia.com/gpu` or `gpu`. With none, all are.
    pub fn new(mut clusters: Vec<Asked<'a>>, resources: &[String]) -> Self {
        for asked in clusters.iter_mut().filter(|asked| asked.answer.is_ok_and(ClusterView::has_workers)) {
            asked.role = Role::Manager;
        }
        let answered = || clusters.iter().filter_map(|asked| Some((asked.name, asked.answer.ok()?)));
        // Clusters that have their own managers are not one fleet.
        let managers = Vec::from_iter(clusters.iter().filter(|asked| asked.role == Role::Manager).map(|one| one.name));
        let manager = if let [only] = managers[..] { Some(only) } else { None };
        let mut problems = problems::of_fleet(&answered().map(|(name, view)| (name, &view.health)).collect(), manager);
        let designs: FleetDesign<'_> = answered().filter_map(|(name, view)| Some((name, view.design()?))).collect();
        // Under fair sharing a queue that must borrow still reclaims, and only the Configuration tells.
        let knows_settings = |name: &String| designs.get(name.as_str()).is_some_and(|it| it.setup.kueue.is_some());
        for Flaw { kind, mut clusters, text, advice, .. } in design::flaws(&designs, manager) {
            clusters.retain(|name| kind != FlawKind::MustBorrow || knows_settings(name));
            problems.extend((!clusters.is_empty()).then(|| Problem { clusters, text: format!("{text} {advice}") }));
        }
        let gaps = clusters.iter().flat_map(|asked| {
            let gaps = asked.answer.map_or_else(|error| vec![format!("unreachable: {error}")], ClusterView::gaps);
            gaps.into_iter().map(|text| Problem::on(asked.name, text))
        });
        let rollouts =
            answered().flat_map(|(name, view)| view.rollouts.iter().map(move |text| Problem::on(name, text)));
        let pools = answered().flat_map(|(name, view)| view.pools.iter().map(move |pool| (name, pool)));
        let is_chosen = |resource: &str| resources.iter().any(|asked| is_called(resource, asked));
        let mut pools: Vec<_> =
            pools.filter(|(_, pool)| resources.is_empty() || is_chosen(&pool.of.resource)).collect();
        pools.sort_by_key(|(_, pool)| std::cmp::Reverse(amount::rank(&pool.of.resource)));
        let quotas = answered().flat_map(|(_, view)| view.queues.values()).flat_map(|queue| queue.quotas.keys());
        let covered: BTreeSet<_> = quotas.map(|of| of.resource.as_str()).collect();
        let unshown =
            resources.iter().filter(|asked| pools.iter().all(|(_, pool)| !is_called(&pool.of.resource, asked)));
        let unshown =
            merged(unshown.map(|asked| Problem { clusters: Default::default(), text: why_no_pool(asked, &covered) }));
        Self { problems: merged(problems), gaps: merged(gaps), rollouts: merged(rollouts), unshown, pools, clusters }
    }

    pub fn exit(&self) -> Exit {
        match (self.problems.is_empty(), self.gaps.is_empty()) {
            (false, _) => Exit::No,
            (true, false) => Exit::Unknown,
            (true, true) => Exit::Yes,
        }
    }

    /// One line.
    fn verdict(&self) -> (Tone, String) {
        let silent = Vec::from_iter(self.clusters.iter().filter(|asked| asked.answer.is_err()).map(|asked| asked.name));
        let mut sentences = Vec::new();
        if !self.problems.is_empty() {
            sentences.push(format!("{}.", counted(self.problems.len(), "problem")));
        }
        if !silent.is_empty() {
            sentences.push(format!("Could not read {}.", listed(&silent, 3)));
        } else if !self.gaps.is_empty() {
            sentences.push("Not everything could be read.".to_owned());
        }
        if !self.rollouts.is_empty() {
            sentences.push("A rollout is under way.".to_owned());
        }
        if sentences.is_empty() {
            sentences.push(match &self.clusters[..] {
                [only] => format!("All is well on {}.", only.name),
                all => format!("All is well on {} clusters.", all.len()),
            });
        }
        sentences.extend(self.jobs_sentence());
        let tone = match self.exit() {
            Exit::Yes => Tone::Good,
            Exit::No => Tone::Bad,
            Exit::Usage | Exit::Unknown => Tone::Warning,
        };
        (tone, sentences.join(" "))
    }

    /// A manager's jobs have copies on its workers, so a sum over both would count them more than once.
    fn jobs_sentence(&self) -> Option<String> {
        let dispatches = |asked: &&Asked<'_>| asked.answer.map_or(asked.role == Role::Manager, ClusterView::dispatches);
        let managers: Vec<_> = self.clusters.iter().filter(dispatches).collect();
        let counted_on = if managers.is_empty() { self.clusters.iter().collect() } else { managers };
        let jobs: JobCounts = counted_on.iter().map(|asked| asked.answer.ok()?.jobs()).sum::<Option<_>>()?;
        let place = match counted_on.len() == self.clusters.len() {
            true => String::new(),
            false => format!(" on {}", listed(counted_on.iter().map(|asked| asked.name), 3)),
        };
        Some(format!("Jobs{place}: {} running, {} waiting.", jobs.running, jobs.waiting))
    }

    /// Each with a sign and a tone for its kind.
    fn notes(&self) -> impl Iterator<Item = (&'static str, Tone, String)> {
        let kinds = [
            ("✗", Tone::Bad, &self.problems),
            ("?", Tone::Warning, &self.gaps),
            ("↻", Tone::Accent, &self.rollouts),
            ("!", Tone::Warning, &self.unshown),
        ];
        kinds.into_iter().flat_map(|(sign, tone, notes)| {
            notes.iter().map(move |Problem { clusters, text }| match clusters.is_empty() {
                true => (sign, tone, text.clone()),
                false => (sign, tone, format!("{}: {text}", listed(clusters, 5))),
            })
        })
    }

    /// Whether a manager is connected to a cluster. Nothing if none has a connection by that name.
    fn is_connected(&self, name: &str) -> Option<bool> {
        let managers = self.clusters.iter().filter(|asked| asked.role == Role::Manager);
        managers.filter_map(|asked| asked.answer.ok()).find_map(|view| view.health.connections.get(name).copied())
    }

    /// The cells under [`CLUSTER_COLUMNS`], and the tone of the last.
    fn cluster_rows(&self) -> impl Iterator<Item = ([String; 8], Tone)> {
        let has_manager = self.clusters.iter().any(|asked| asked.role == Role::Manager);
        self.clusters.iter().map(move |asked| {
            let view = asked.answer.ok();
            let role = match asked.role {
                Role::Manager => "manager",
                Role::Worker if has_manager => "worker",
                Role::Worker => "-",
            };
            let [kubernetes, kueue, jobset] = view.map(ClusterView::versions).unwrap_or_default();
            let jobs = view.and_then(ClusterView::jobs);
            let known = |text: Option<String>| text.unwrap_or_else(|| NOT_KNOWN.to_owned());
            let (tone, state) = self.state(asked);
            let cells = [
                asked.name.to_owned(),
                role.to_owned(),
                known(kubernetes),
                known(kueue),
                known(jobset),
                known(jobs.map(|jobs| jobs.running.to_string())),
                known(jobs.map(|jobs| jobs.waiting.to_string())),
                state,
            ];
            (cells, tone)
        })
    }

    /// A few words, in the tone of the gravest.
    fn state(&self, asked: &Asked<'_>) -> (Tone, String) {
        let Ok(view) = asked.answer else { return (Tone::Bad, "unreachable".to_owned()) };
        let is_named = |problem: &&Problem| problem.clusters.iter().any(|name| name == asked.name);
        let (problems, connected) = (self.problems.iter().filter(is_named).count(), self.is_connected(asked.name));
        let workers = &view.health.connections;
        let reached = workers.values().filter(|is_connected| **is_connected).count();
        let is_busy = view.jobs().is_some_and(|jobs| jobs.running > 0 || jobs.awaiting_checks > 0);
        let states = [
            (problems > 0, Tone::Bad, counted(problems, "problem")),
            (connected == Some(false), Tone::Bad, "disconnected".to_owned()),
            (!view.health.unread.is_empty(), Tone::Warning, "partly read".to_owned()),
            (!view.rollouts.is_empty(), Tone::Accent, "rolling out".to_owned()),
            (view.is_drained(), Tone::Accent, if is_busy { "draining" } else { "drained" }.to_owned()),
            (connected == Some(true), Tone::Good, "connected".to_owned()),
            (!workers.is_empty(), Tone::Good, format!("{reached}/{} connected", workers.len())),
        ];
        let states: Vec<_> = states.into_iter().filter(|(holds, ..)| *holds).collect();
        match states.first() {
            Some((_, tone, _)) => (*tone, listed(states.iter().map(|(.., words)| words), states.len())),
            None => (Tone::Good, "ready".to_owned()),
        }
    }
}

//! Who gains and who loses what, and the table with a row for each queue. Like clusters are folded together.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use super::{MOST_CLUSTERS, Markdown};
use crate::impact::QuotaUse;
use crate::report::model::Report;
use crate::report::queues::{ClusterQueues, Measure, Shift, Shifts};
use crate::scheduler::amount::{self, Amount, FlavorResource, is_unlimited};
use crate::syntax::markdown::{code, table};
use crate::syntax::prose::listed;

/// With the heading and a count of the rest, these make ten lines.
const MOST_SENTENCES: usize = 7;
const MOST_QUEUES: usize = 60;
const MOST_NAMES: usize = 4;
const MOST_LINES: usize = 4;
const MOST_OTHERS: usize = 8;

/// One queue on one cluster.
pub struct QueueOn<'a> {
    cluster: &'a str,
    name: &'a str,
    all: &'a ClusterQueues<'a>,
    shifts: &'a Shifts,
    dispatches: bool,
}

/// By name, each queue whose figures change, on the clusters where they do.
pub type Changed<'a> = BTreeMap<&'a str, Vec<QueueOn<'a>>>;

impl<'a> QueueOn<'a> {
    fn shift(&self, of: &FlavorResource) -> Shift {
        self.shifts.get(of).copied().unwrap_or_default()
    }

    /// What a manager guarantees is of no use to a job, which must fit on one worker.
    fn tells(&self, measure: Measure) -> bool {
        self.all.knows(measure) && !(self.dispatches && measure == Measure::Guaranteed)
    }

    /// The figure that best tells what changes. Going from no quota to a quota of nothing is no change.
    fn measure(&self, shift: &Shift) -> Option<Measure> {
        Measure::ALL.into_iter().find(|measure| self.tells(*measure) && shift.gain(*measure) != 0)
    }

    fn moved(&self) -> impl Iterator<Item = (&'a FlavorResource, &'a Shift)> {
        self.shifts.iter().filter(|(_, shift)| self.measure(shift).is_some())
    }

    fn quota<'r>(&self, report: &Report<'r>, of: &FlavorResource) -> Option<&'r QuotaUse> {
        report.impact.quotas.get(&(self.name.to_owned(), of.clone()))?.get(self.cluster)
    }
}

/// A manager is left out where its quota only follows its workers'.
pub fn changed<'a>(report: &'a Report<'a>) -> Changed<'a> {
    let mut changed = Changed::new();
    for (cluster, all) in &report.queues {
        for (name, shifts) in &all.queues {
            let queue = QueueOn { cluster, name, all, shifts, dispatches: all.dispatches(name) };
            if queue.moved().next().is_some() {
                changed.entry(name).or_default().push(queue);
            }
        }
    }
    for clusters in changed.values_mut() {
        let Some(position) = clusters.iter().position(|queue| queue.dispatches) else { continue };
        let manager = clusters.remove(position);
        let follows = |(of, shift): (&FlavorResource, &Shift)| {
            let gains = clusters.iter().map(|worker| worker.shift(of).gain(Measure::Nominal));
            gains.fold(0, Amount::saturating_add) == shift.gain(Measure::Nominal)
        };
        if clusters.is_empty() || !manager.shifts.iter().all(follows) {
            clusters.push(manager);
        }
    }
    changed
}

/// The resources that change: those to lead with, which are the devices if any, and the rest.
fn resources<'a>(clusters: &[&QueueOn<'a>]) -> (Vec<&'a FlavorResource>, Vec<&'a FlavorResource>) {
    let all: BTreeSet<_> = clusters.iter().flat_map(|queue| queue.moved()).map(|(of, _)| of).collect();
    let mut leading = Vec::from_iter(all);
    leading.sort_by_key(|of| !of.is_device());
    let count = match leading.partition_point(|of| of.is_device()) {
        0 => leading.len(),
        devices => devices,
    };
    let others = leading.split_off(count.min(MOST_LINES));
    (leading, others)
}

fn shifts(clusters: &[&QueueOn<'_>], of: &FlavorResource) -> Vec<Shift> {
    clusters.iter().map(|queue| queue.shift(of)).collect()
}

/// Devices come before other resources, and a guarantee before what only bounds borrowing.
fn rank(clusters: &[&QueueOn<'_>]) -> Option<(bool, Option<Measure>)> {
    clusters.iter().flat_map(|queue| queue.moved().map(|(of, shift)| (!of.is_device(), queue.measure(shift)))).min()
}

pub fn resource(of: &FlavorResource) -> String {
    code(format!("{} {}", of.flavor, of.resource))
}

pub fn quantity(amount: Amount) -> String {
    if is_unlimited(amount) { "no limit".to_owned() } else { amount::text(amount) }
}

fn range(amounts: impl IntoIterator<Item = Amount>) -> Option<String> {
    let amounts: BTreeSet<_> = amounts.into_iter().collect();
    let (least, most) = (quantity(*amounts.first()?), quantity(*amounts.last()?));
    Some(if least == most { least } else { format!("{least}–{most}") })
}

/// As `16 → 8`, or as `16` if it stays. Where the shifts differ, each side is a range.
pub fn movement(shifts: &[Shift], measure: Measure) -> String {
    let [from, to] = [0, 1].map(|side| range(shifts.iter().filter_map(|shift| shift.of(measure)[side])));
    let [from, to] = [from, to].map(|side| side.unwrap_or_else(|| "none".to_owned()));
    if shifts.iter().all(|shift| shift.gain(measure) == 0) { to } else { format!("{from} → {to}") }
}

impl Markdown<'_> {
    /// Losses and gains take turns for the room, so that neither crowds the other out.
    pub(super) fn gains_and_losses(&self, f: &mut Formatter<'_>, changed: &Changed<'_>) -> fmt::Result {
        let mut sentences = BTreeMap::<_, Vec<_>>::new();
        for (name, clusters) in changed {
            let (leading, others) = resources(&Vec::from_iter(clusters));
            for of in leading.into_iter().chain(others.into_iter().filter(|of| of.is_device())) {
                let mut alike = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
                for queue in clusters {
                    let shift = queue.shift(of);
                    let Some(measure) = queue.measure(&shift) else { continue };
                    let (names, shifts) =
                        alike.entry((measure, shift.gain(measure) > 0, queue.dispatches)).or_default();
                    names.push(queue.cluster);
                    shifts.push(shift);
                }
                for ((measure, is_gain, _), (names, shifts)) in alike {
                    let what = (of, movement(&shifts, measure), names);
                    sentences.entry((!of.is_device(), measure, is_gain, what)).or_default().push(*name);
                }
            }
        }
        let mut turns = BTreeMap::<_, usize>::new();
        let mut sentences =
            Vec::from_iter(sentences.into_iter().map(|((is_other, measure, is_gain, what), queues)| {
                let turn = turns.entry((is_other, measure, is_gain)).and_modify(|turn| *turn += 1).or_default();
                ((is_other, measure, *turn, is_gain), what, queues)
            }));
        sentences.sort_by_key(|(order, ..)| *order);
        let most = self.most(MOST_SENTENCES);
        if !sentences.is_empty() {
            writeln!(f)?;
        }
        for ((_, measure, _, is_gain), (of, movement, clusters), queues) in sentences.iter().take(most) {
            let (who, verb) = (listed(queues.iter().map(code), MOST_NAMES), if *is_gain { "gain" } else { "lose" });
            let ending = if queues.len() == 1 { "s" } else { "" };
            let (what, clusters) = (resource(of), self.clusters(clusters.iter().copied()));
            writeln!(f, "- {who} **{verb}{ending}** {what} on {clusters}: {} {movement}", measure.name())?;
        }
        if sentences.len() > most { writeln!(f, "- And {} more.", sentences.len() - most) } else { Ok(()) }
    }

    pub(super) fn queues(&self, f: &mut Formatter<'_>, changed: &Changed<'_>) -> fmt::Result {
        let mut rows: Vec<Vec<&QueueOn<'_>>> = Vec::new();
        for clusters in changed.values() {
            let mut alike: Vec<Vec<&QueueOn<'_>>> = Vec::new();
            for queue in clusters {
                let is_like =
                    |other: &QueueOn<'_>| other.dispatches == queue.dispatches && other.moved().eq(queue.moved());
                match alike.iter_mut().find(|row| row.first().is_some_and(|first| is_like(first))) {
                    Some(row) => row.push(queue),
                    None => alike.push(vec![queue]),
                }
                // Where each worker has a quota of its own, the workers share a row, with ranges.
                if alike.len() > MOST_CLUSTERS {
                    let (managers, workers) = clusters.iter().partition(|queue| queue.dispatches);
                    alike = vec![workers, managers];
                    break;
                }
            }
            rows.extend(alike.into_iter().filter(|row| !row.is_empty()));
        }
        if rows.is_empty() {
            return Ok(());
        }
        rows.sort_by_cached_key(|row| rank(row));
        writeln!(f, "\n### Queues")?;
        let header = ["queue", "clusters", "resource", "nominal", "guaranteed", "maximum", "in use", "nodes hold"];
        let most = self.most(MOST_QUEUES);
        table(f, header, rows.iter().map(|row| self.queue(row)), most)?;
        let others: String = rows.iter().take(most).filter_map(|row| self.other_resources(row)).collect();
        if others.is_empty() {
            return Ok(());
        }
        writeln!(f, "\n<details><summary>Other resources</summary>\n\n{others}\n</details>")
    }

    fn queue(&self, clusters: &[&QueueOn<'_>]) -> [String; 8] {
        let leading = resources(clusters).0;
        let quotas = |of: &FlavorResource| Vec::from_iter(clusters.iter().filter_map(|it| it.quota(self.report, of)));
        // The lines of a row's cells stand side by side only if none of them wraps.
        let space = if leading.len() > 1 { "\u{a0}" } else { " " };
        let lines = |line: &dyn Fn(&FlavorResource) -> String| {
            Vec::from_iter(leading.iter().map(|of| line(of).replace(' ', space))).join("<br>")
        };
        let [guaranteed, nominal, maximum] = Measure::ALL.map(|measure| match clusters {
            _ if clusters.iter().all(|queue| queue.tells(measure)) => {
                lines(&|of| movement(&shifts(clusters, of), measure))
            }
            _ if clusters.iter().all(|queue| queue.all.knows(measure)) => "on each worker".to_owned(),
            _ => "not known".to_owned(),
        });
        let used = lines(&|of| {
            let quotas = quotas(of);
            let used = range(quotas.iter().map(|quota| quota.used)).unwrap_or_default();
            if quotas.iter().any(|quota| quota.is_exceeded()) { format!("**{used}**") } else { used }
        });
        let held = lines(&|of| {
            let held: Option<Vec<_>> = quotas(of).into_iter().map(|quota| self.report.allocatable(quota)).collect();
            held.map_or_else(|| "not known".to_owned(), |held| range(held).unwrap_or_default())
        });
        let name = clusters.first().map(|queue| code(queue.name)).unwrap_or_default();
        let names = self.clusters(clusters.iter().map(|queue| queue.cluster));
        [name, names, lines(&resource), nominal, guaranteed, maximum, used, held]
    }

    /// A list item with what a queue's row leaves out.
    fn other_resources(&self, clusters: &[&QueueOn<'_>]) -> Option<String> {
        let described = resources(clusters).1.into_iter().filter_map(|of| {
            let moves = |measure: &Measure| {
                clusters.iter().any(|queue| queue.tells(*measure) && queue.shift(of).gain(*measure) != 0)
            };
            let measure = [Measure::Nominal, Measure::Guaranteed, Measure::Maximum].into_iter().find(moves)?;
            Some(format!("{} {} {}", resource(of), measure.name(), movement(&shifts(clusters, of), measure)))
        });
        let (name, described) = (code(clusters.first()?.name), listed(described, self.most(MOST_OTHERS)));
        let names = self.clusters(clusters.iter().map(|queue| queue.cluster));
        (!described.is_empty()).then(|| format!("- {name} on {names}: {described}\n"))
    }
}

//! A Mermaid diagram of each small cohort tree that changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use super::Markdown;
use super::queues::{movement, quantity, resource};
use crate::report::queues::{ClusterQueues, Measure};
use crate::scheduler::amount::FlavorResource;
use crate::scheduler::queues::Share;
use crate::scheduler::setup::{Root, Setup};
use crate::syntax::markdown::{code, label};

const MOST_TREES: usize = 3;
/// With more queues and cohorts than this, a diagram is too large to read in a comment.
const MOST_NODES: usize = 12;
/// More queues than this are drawn one below the other.
const MOST_ABREAST: usize = 4;

const STYLES: &str =
    "  classDef gains stroke:#1a7f37,stroke-width:3px\n  classDef loses stroke:#cf222e,stroke-width:3px";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Member<'a> {
    Cohort(&'a str),
    Queue(&'a str),
}

/// The members of one tree, each with its parent.
type Parents<'a> = BTreeMap<Member<'a>, Option<&'a str>>;

/// By the cohort at the top.
fn trees(setup: &Setup) -> BTreeMap<&str, Parents<'_>> {
    let mut trees = BTreeMap::<_, Parents<'_>>::new();
    for (name, queue) in &setup.queues {
        let Root::Cohort(root) = setup.root_of(name, queue) else { continue };
        let (tree, mut member) = (trees.entry(root).or_default(), Member::Queue(name));
        for parent in setup.ancestors(&queue.share) {
            tree.insert(std::mem::replace(&mut member, Member::Cohort(parent)), Some(parent));
        }
        tree.insert(member, None);
    }
    trees
}

/// The tree as it will be, with the members that leave it, and the resource whose figures it shows. Nothing if it does not
/// change, or is too large.
fn diagram<'a>(
    all: &'a ClusterQueues<'a>,
    before: &Parents<'a>,
    after: &Parents<'a>,
) -> Option<(Option<&'a FlavorResource>, String)> {
    let members: Parents<'_> = before.iter().chain(after).map(|(member, parent)| (*member, *parent)).collect();
    if members.len() > MOST_NODES {
        return None;
    }
    let shifts_of = |member: &Member<'a>| match member {
        Member::Queue(name) => all.queues.get(name),
        Member::Cohort(_) => None,
    };
    let shifts = members.keys().filter_map(shifts_of).flatten();
    let ranked = shifts.map(|(of, shift)| {
        let measure = Measure::ALL.into_iter().find(|measure| shift.gain(*measure) != 0);
        (measure.is_none(), !of.is_device(), measure, of)
    });
    let lead = ranked.min();
    if before == after && lead.is_none_or(|(stays, ..)| stays) {
        return None;
    }
    let of = lead.map(|(.., of)| of);
    let is_wide = members.keys().filter_map(shifts_of).count() > MOST_ABREAST;
    let mut lines = vec![format!("flowchart {}", if is_wide { "LR" } else { "TD" })];
    for (number, (member, parent)) in members.iter().enumerate() {
        lines.push(match *member {
            Member::Cohort(name) => {
                let nominal = |share: &Share| share.quotas.get(of?).map(|quota| quantity(quota.nominal));
                let text = match [all.before, all.after].map(|setup| nominal(setup.cohorts.get(name)?)) {
                    [None, None] => String::new(),
                    [Some(from), Some(to)] if from == to => format!("<br>nominal {to}"),
                    [from, to] => {
                        format!(
                            "<br>nominal {} → {}",
                            from.as_deref().unwrap_or("none"),
                            to.as_deref().unwrap_or("none")
                        )
                    }
                };
                format!("  n{number}([\"{}{text}\"])", label(name))
            }
            Member::Queue(name) => {
                let shift = of.and_then(|of| shifts_of(member)?.get(of).copied());
                let known = || Measure::ALL.into_iter().filter(|measure| all.knows(*measure));
                let line = |measure: Measure| Some(format!("<br>{} {}", measure.name(), movement(&[shift?], measure)));
                let text: String = known().filter(|measure| *measure != Measure::Nominal).filter_map(line).collect();
                let owned = known().filter(|measure| *measure != Measure::Maximum);
                let class = match owned.filter_map(|measure| Some(shift?.gain(measure))).find(|gain| *gain != 0) {
                    Some(1..) => ":::gains",
                    Some(_) => ":::loses",
                    None => "",
                };
                let nominal = line(Measure::Nominal).unwrap_or_default();
                format!("  n{number}[\"{}{nominal}{text}\"]{class}", label(name))
            }
        });
        let link = match (before.get(member), after.get(member)) {
            (_, None) => "-. leaves .-",
            (was, will_be) if was != will_be && !before.is_empty() => "== joins ===",
            _ => "---",
        };
        let above = parent.and_then(|parent| members.keys().position(|other| *other == Member::Cohort(parent)));
        lines.extend(above.map(|above| format!("  n{above} {link} n{number}")));
    }
    lines.push(STYLES.to_owned());
    Some((of, lines.join("\n")))
}

impl Markdown<'_> {
    /// Where the clusters differ, it shows the tree that most of them have. A manager's figures are only sums.
    pub(super) fn trees(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut by_root = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for (cluster, all) in &self.report.queues {
            let ([before, after], none) = ([all.before, all.after].map(trees), Parents::new());
            for root in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                let [before, after] = [&before, &after].map(|trees| trees.get(root).unwrap_or(&none));
                let dispatches = |member: &Member<'_>| matches!(member, Member::Queue(name) if all.dispatches(name));
                if !before.keys().chain(after.keys()).any(dispatches)
                    && let Some(found) = diagram(all, before, after)
                {
                    by_root.entry(*root).or_default().entry(found).or_default().push(*cluster);
                }
            }
        }
        for (root, variants) in by_root.into_iter().take(self.most(MOST_TREES)) {
            let commonest = variants.into_iter().rev().max_by_key(|(_, clusters)| clusters.len());
            let Some(((of, diagram), clusters)) = commonest else { continue };
            let of = of.map(|of| format!(", in {}", resource(of))).unwrap_or_default();
            writeln!(f, "\nCohort {} on {}{of}:\n\n```mermaid\n{diagram}\n```", code(root), self.clusters(clusters))?;
        }
        Ok(())
    }
}

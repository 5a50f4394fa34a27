//! Figures and names that look mistyped.

use std::collections::BTreeMap;

use super::{Examined, Flaw, FlawKind, is_bytes, number};
use crate::kueue::objects::Reference;
use crate::scheduler::amount::{self, Amount, ONE};
use crate::scheduler::queues::Share;
use crate::scheduler::setup::Setup;
use crate::syntax::prose::listed;
use crate::syntax::suggest;

/// No container starts in less.
const LEAST_BYTES: Amount = ONE << 20;

const CORRECT_OR_DECLARE: &str =
    "Correct the name. If the cohort is meant to be apart, declare it with a `kueue_cohort`.";

/// By the cohort's name, the queues and cohorts that join it.
type Members<'a> = BTreeMap<&'a str, Vec<Reference>>;

fn shares(setup: &Setup) -> impl Iterator<Item = (Reference, &Share)> {
    let queues = setup.queues.iter().map(|(name, queue)| (Reference::queue(name), &queue.share));
    queues.chain(setup.cohorts.iter().map(|(name, cohort)| (Reference::new("Cohort", name), &**cohort)))
}

fn members(setup: &Setup) -> Members<'_> {
    let mut members: Members<'_> = setup.cohorts.keys().map(|name| (name.as_str(), Vec::new())).collect();
    for (member, share) in shares(setup) {
        share.parent.iter().for_each(|parent| members.entry(parent).or_default().push(member.clone()));
    }
    members
}

pub(super) fn check(on: &Examined<'_>) -> Vec<Flaw> {
    let members = members(on.setup);
    let cohorts = members.keys().filter_map(|name| odd_cohort(on.setup, &members, name));
    shares(on.setup).flat_map(|(owner, share)| odd_quantities(&owner, share)).chain(cohorts).collect()
}

fn odd_quantities(owner: &Reference, share: &Share) -> Vec<Flaw> {
    let mut found = Vec::new();
    for (of, quota) in &share.quotas {
        let (resource, fraction) = (&of.resource, share.fractions.get(of).copied());
        let (figure, effect, advice) = if is_bytes(resource) {
            let mut figures = [quota.nominal].into_iter().chain(quota.borrowing_limit).chain(quota.lending_limit);
            let Some(bytes) = figures.find(|figure| (1..LEAST_BYTES).contains(figure)) else { continue };
            let written = fraction.filter(|it| amount::rounded(resource, *it) == bytes).unwrap_or(bytes);
            let effect = format!("That is {} B, in which no job fits", bytes / ONE);
            (written, effect, "Write `Mi` or `Gi` after the number. A small `m` means thousandths.")
        } else {
            let Some(written) = fraction else { continue };
            let effect = format!("Kueue rounds that up to {}", amount::rounded(resource, written) / ONE);
            (written, effect, "Write a whole number. To share a device, have its plugin list more of them.")
        };
        let figure = number(resource, figure);
        let text = format!("{owner} has the figure {figure} for {resource} in the flavor {}. {effect}.", of.flavor);
        found.push(
            Flaw::new(FlawKind::OddQuantity, owner.clone(), text, advice).about(&format!("{} {resource}", of.flavor)),
        );
    }
    found
}

/// Any name makes a cohort. One that nothing declares is taken for a slip if a likelier one has nearly its name.
fn odd_cohort(setup: &Setup, members: &Members<'_>, name: &str) -> Option<Flaw> {
    if setup.cohorts.contains_key(name) {
        return None;
    }
    let own = members.get(name)?;
    let standing = |name: &str| (setup.cohorts.contains_key(name), members.get(name).map_or(0, Vec::len));
    let likelier = members.keys().copied().filter(|other| (standing(other), *other) > (standing(name), name));
    let is_slip = |other: &&str| !is_series(name, other) && (own.len() == 1 || strsim::osa_distance(name, other) == 1);
    let meant = suggest::nearest(name, likelier.filter(is_slip))?;
    let others = members.get(meant)?;
    let text = if standing(meant) == standing(name) {
        let (ours, theirs) = (listed(own, 3), listed(others, 3));
        format!("The cohorts {name:?} ({ours}) and {meant:?} ({theirs}) are nearly alike in name, and share no quota.")
    } else {
        format!("The cohort {name:?} ({}) shares no quota with {meant:?}. Did you mean {meant:?}?", listed(own, 3))
    };
    let flaw = Flaw::new(FlawKind::OddCohort, Reference::new("Cohort", name), text, CORRECT_OR_DECLARE);
    Some(flaw.with(own.iter().chain(others).cloned()))
}

/// Whether two names differ on purpose, as `team-a` and `team-b`, `v5e` and `v6e`, or `gpu` and `tpu` do.
fn is_series(first: &str, second: &str) -> bool {
    let [first, second] = [first, second].map(|name| name.split(['-', '.']).collect::<Vec<_>>());
    let has_digit = |word: &str| word.contains(|letter: char| letter.is_ascii_digit());
    let is_numbered = |long: &str, short: &str| long.trim_end_matches(|it: char| it.is_ascii_digit()) == short;
    let is_label = |word: &str| word.len() == 1 || (word.len() <= 4 && !has_digit(word));
    let mut differing = first.iter().zip(&second).filter(|(a, b)| a != b);
    let on_purpose = |(a, b): (&&str, &&str)| {
        (has_digit(a) && has_digit(b))
            || is_numbered(a, b)
            || is_numbered(b, a)
            || (a.len() == b.len() && is_label(a) && is_label(b))
    };
    // A word more, as in `team` and `team-b`, is no slip of the finger, though a lost hyphen is.
    if first.len() == second.len() { differing.all(on_purpose) } else { first.concat() != second.concat() }
}

/// The queues and cohorts that leave others behind for a cohort of their own that nothing declares.
pub(super) fn left_behind(before: &Examined<'_>, after: &Examined<'_>) -> Vec<Flaw> {
    let (members, earlier) = (members(after.setup), BTreeMap::from_iter(shares(before.setup)));
    let found =
        members.iter().filter(|(name, _)| !after.setup.cohorts.contains_key(**name)).filter_map(|(name, own)| {
            let [member] = own.as_slice() else { return None };
            let left = earlier.get(member)?.parent.as_deref().filter(|left| left != name)?;
            let others = members.get(left).filter(|others| !others.is_empty())?;
            let text = format!(
                "{member} leaves the cohort {left:?} for {name:?}, where it has nobody to borrow from or lend to."
            );
            let flaw =
                Flaw::new(FlawKind::OddCohort, member.clone(), text, CORRECT_OR_DECLARE).with(others.iter().cloned());
            odd_cohort(after.setup, &members, name)
                .or_else(|| odd_cohort(after.setup, &members, left))
                .is_none()
                .then_some(flaw)
        });
    found.collect()
}

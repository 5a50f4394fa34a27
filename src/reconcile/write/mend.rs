//! The steps around a write that drift calls for: spare what is ignored, and notice what did not stay as written.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::wait::retry_while_dependency_missing;
use crate::cluster::{Error, Live, Object, Written};
use crate::concurrency::at_most;
use crate::kinds;
use crate::marks::{MENDED, REWRITTEN};
use crate::reconcile::observe::diff::FieldChange;
use crate::reconcile::observe::drift::comparison::Comparison;
use crate::reconcile::observe::drift::marks::{self, Rewrite};
use crate::reconcile::observe::drift::people::is_person;
use crate::reconcile::observe::drift::{additions, spare, verdict, warnings};
use crate::reconcile::{ChangeSet, ClusterReconciler, Drift, IgnoreRule, ObjectDiff};
use crate::syntax::json::set;

/// How long a controller gets to undo a repair, before the apply looks again. A slower one is found by the next plan.
const FOR_A_CONTROLLER: Duration = Duration::from_secs(2);

/// The same after a person's edit, which comes back only if a script made it.
const FOR_A_SCRIPT: Duration = Duration::from_millis(500);

const READS_AT_ONCE: usize = 8;

fn drifted(diff: &ObjectDiff) -> &[FieldChange] {
    diff.drift().map(Drift::fields).unwrap_or_default()
}

/// Makes a body ready to write: it keeps what `ignore_drift` matches and what a platform has added.
pub async fn prepare(on: &ClusterReconciler<'_>, diff: &ObjectDiff, body: &mut Json) -> Result<(), Error> {
    let Some(live) = diff.live().filter(|live| !live.is_terminating()) else { return Ok(()) };
    let policy = &on.options.drift;
    // An ignored field may change often, as an autoscaler's does, so the object is read again.
    let has_rules = policy.rules_for(&live.id).next().is_some();
    let newer = if has_rules { on.cluster.get_again(live).await? } else { None };
    if has_rules || kinds::of(&live.id).listed_in_full {
        spare::ignored_fields(&Comparison::new(diff.desired(), newer.as_ref().unwrap_or(live), policy), body);
    }
    let writers = drifted(diff).iter().filter_map(|change| Some(&change.writer.as_ref()?.manager));
    let controllers: BTreeSet<_> = writers.filter(|manager| !is_person(manager)).collect();
    if let Some(text) = marks::text(&Vec::from_iter(controllers)).filter(|_| !live.id.is_namespace()) {
        set(body, &["metadata", "annotations", MENDED], text);
    }
    Ok(())
}

/// Warns of what admission said of a write and changed in it, and records the changed values on the object for later
/// plans.
pub async fn note_admission(
    on: &ClusterReconciler<'_>,
    desired: &Object,
    body: &Json,
    Written { live: written, warnings: said }: &Written,
) -> Result<(), Error> {
    let (id, policy) = (&written.id, &on.options.drift);
    for text in said {
        let text = on.options.confidential(&[body]).map_or_else(|| text.clone(), |values| values.hide_in(text));
        on.relayed.note(on.cluster.name(), id, text);
    }
    let (mut rewrites, of_additions) = {
        let comparison = Comparison::new(desired, written, policy);
        let mut differences = comparison.differences();
        // A transitional form, or a field that was spared, differs on purpose.
        differences.retain(|change| change.path.within(body) == change.path.within(desired.manifest()));
        let rewrites: Vec<_> = differences.iter().filter_map(|change| warnings::rewrite(id, change)).collect();
        differences.retain(|change| verdict::is_added_at_admission(&comparison, change) && !comparison.ignores(change));
        (rewrites, warnings::of_additions(id, &differences))
    };
    for warning in warnings::of_rewrites(id, &rewrites, policy).into_iter().chain(of_additions) {
        on.warn(&warning.summary, warning.detail);
    }
    if id.is_namespace() {
        // Other resources may declare labels of the same Namespace.
        let recorded = marks::read::<Rewrite>(written, REWRITTEN).into_iter();
        rewrites.extend(recorded.filter(|rewrite| rewrite.path.within(desired.manifest()).is_none()));
    }
    let record = marks::text(&rewrites);
    if record.as_deref() != written.annotation(REWRITTEN) {
        let patch = json!({"metadata": {"annotations": {REWRITTEN: record}}});
        retry_while_dependency_missing(on, || on.cluster.merge(written, &patch)).await?;
    }
    Ok(())
}

/// The error for an object on which other managers keep writing the fields that an apply removes.
pub fn never_settles(on: &ClusterReconciler<'_>, desired: &Object, last: &Live) -> Error {
    let comparison = Comparison::new(desired, last, &on.options.drift);
    let added = additions::all(&comparison);
    let mut differences = comparison.differences().into_iter();
    let advice = differences.find(|change| verdict::is_added(&comparison, change, &added)).map(|change| {
        let manager = change.manager();
        let rule = IgnoreRule::for_field(&last.id, &change.path, manager);
        format!(". Stop that writer, or add {rule} to the provider's `ignore_drift`")
    });
    Error::Unusable(format!("someone else keeps changing it while it is written{}", advice.unwrap_or_default()))
}

/// Looks again at the objects whose drift an apply has mended, and warns of the fields that are back.
pub async fn warn_of_returns(on: &ClusterReconciler<'_>, changes: &ChangeSet) {
    let mended: Vec<_> = changes.objects().iter().filter(|diff| !drifted(diff).is_empty()).collect();
    let is_by_hand = |change: &FieldChange| change.writer.as_ref().is_some_and(|writer| is_person(&writer.manager));
    let pause = |change| if is_by_hand(change) { FOR_A_SCRIPT } else { FOR_A_CONTROLLER };
    let Some(pause) = mended.iter().flat_map(|diff| drifted(diff)).map(pause).max() else { return };
    tokio::time::sleep(pause).await;
    at_most(READS_AT_ONCE, mended.into_iter().map(|diff| look_again(on, diff))).await;
}

async fn look_again(on: &ClusterReconciler<'_>, before: &ObjectDiff) {
    let Some(live) = before.live() else { return };
    let now = match on.cluster.get_again(live).await {
        Ok(now) => ObjectDiff::new(before.desired().clone(), now.map(Arc::new), on.owner, on.options),
        Err(error) => {
            let detail =
                format!("{} was mended, but could not be read again: {error}. Plan again to check it.", live.id);
            return on.warn("A repair could not be checked", detail);
        }
    };
    let was_mended = |change: &&FieldChange| drifted(before).iter().any(|former| former.path == change.path);
    if let Some(warning) = warnings::of_returns(&live.id, &drifted(&now).iter().filter(was_mended).collect::<Vec<_>>())
    {
        on.warn(&warning.summary, warning.detail);
    }
}

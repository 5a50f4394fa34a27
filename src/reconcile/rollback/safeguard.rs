//! Watches what works while a change is written, so that a change which breaks it can be put back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value as Json;

use super::annotation;
use super::{Form, Rollback, Snapshot};
use crate::cluster::{Detail, Live, ObjectId, Query, View};
use crate::kinds::{self, Readiness, Wait, staged};
use crate::marks::LAST_WORKING;
use crate::reconcile::write::apply::{self, Write};
use crate::reconcile::write::{prune, wait};
use crate::reconcile::{ChangeSet, ClusterReconciler, Failure, Full, ObjectDiff, rollback};
use crate::syntax::json::set;

/// The time that a controller gets to notice a change, where no status tells whether it has.
const FOR_NOTICE: Duration = Duration::from_secs(2);

pub struct Safeguard {
    /// `None` where the resource has nothing yet.
    snapshot: Option<Snapshot>,
    form: Form,
    /// The objects that work now and must go on working, this resource's or not.
    working: Vec<Arc<Live>>,
    uids: BTreeSet<String>,
    /// Whether one of them may still show its old status just after the writes.
    may_lag: bool,
    /// Objects to prune that a declared object still names.
    dependencies: Vec<Arc<Live>>,
    /// The last working form of each object that is to name other objects than it does.
    records: BTreeMap<ObjectId, String>,
    /// Whether an earlier apply that did not finish may have written objects of which it left no record.
    has_gaps: bool,
}

impl Safeguard {
    /// Unless the resource `waits`, only Active objects are watched, and only if the change bears on them. An object
    /// that `can_work` rejects is not watched.
    pub async fn new(
        on: &ClusterReconciler<'_>,
        changes: &Full<ChangeSet>,
        waits: bool,
        can_work: impl Fn(&ObjectId) -> bool,
    ) -> Result<Self, Failure> {
        let (changes, recalled) = &annotation::recall(changes);
        let own = changes.objects().iter().filter(|diff| (waits || diff.needs_write()) && is_watched(diff, waits));
        let mut working: Vec<_> = own.filter_map(ObjectDiff::live).cloned().collect();

        // An object whose status names the generation that it judged speaks for whatever names it, too.
        let is_silent = |diff: &&ObjectDiff| kinds::of(diff.id()).readiness != Readiness::ActiveAtGeneration;
        let rewired = changes.to_write().filter(is_silent).filter(|diff| is_rewired(diff));
        let rewired: Vec<_> = rewired.filter_map(ObjectDiff::live).cloned().collect();
        let mut may_lag = rewired.iter().any(|live| works(live));
        let mut dependencies = Vec::new();
        for live in changes.to_prune().iter().filter(|live| is_still_named(changes, &live.id)) {
            let full = on.cluster.get_again(live).await.map_err(|error| on.failed(&live.id, error))?;
            dependencies.extend(full.filter(|full| on.owner.owns(full)).map(Arc::new).and_then(Full::of));
        }
        let deleted: Vec<_> = dependencies.iter().map(|live| Arc::clone(live)).collect();
        for alike in staged(rewired.iter().chain(&deleted), |live| live.kind.clone()) {
            let found = dependents(on, alike.iter().map(|live| live.id.clone()).collect()).await?;
            let stays = |found: &Arc<Live>| changes.to_prune().iter().all(|pruned| pruned.id != found.id);
            let worked = |found: &Live| works(found) || recalled.working.contains(&found.metadata.uid);
            let found: Vec<_> = found.into_iter().filter(|found| worked(found) && stays(found)).collect();
            may_lag |= !found.is_empty();
            working.extend(found);
        }
        let mut uids = BTreeSet::new();
        working.retain(|live| can_work(&live.id) && uids.insert(live.metadata.uid.clone()));

        let has_past = changes.existing().next().is_some() || !changes.to_prune().is_empty();
        let was_broken = changes.to_write().filter_map(ObjectDiff::live).any(|live| {
            can_work(&live.id) && kinds::of(&live.id).readiness.wait(&live.json()) != Wait::Nothing && !works(live)
        });
        let is_relied_on = |diff: &ObjectDiff, live: &Live| {
            if has_active_condition(diff) { uids.contains(&live.metadata.uid) } else { !uids.is_empty() }
        };
        let records = changes.to_write().filter(|diff| is_rewired(diff)).filter_map(|diff| {
            let live = diff.live().filter(|live| is_relied_on(diff, live))?;
            Some((diff.id().clone(), annotation::record(live, &uids)?))
        });
        Ok(Self {
            records: records.collect(),
            has_gaps: (1..changes.objects().len()).contains(&recalled.objects),
            snapshot: has_past.then(|| Snapshot::of(changes).with_deleted(&dependencies)),
            form: match (was_broken, recalled.objects) {
                (true, _) => Form::Broken,
                (false, 0) => Form::Before,
                (false, _) => Form::LastWorking,
            },
            working,
            uids,
            may_lag,
            dependencies: deleted,
        })
    }

    /// The same, for objects whose last working form is not to be kept on the cluster.
    pub fn without_records(self) -> Self {
        Self { records: BTreeMap::new(), ..self }
    }

    /// Whether [`Safeguard::check`] waits for this object.
    pub fn watches(&self, diff: &ObjectDiff) -> bool {
        diff.live().is_some_and(|live| self.uids.contains(&live.metadata.uid))
    }

    /// The desired form, or until [`Safeguard::confirm`] one that keeps the last working form on record.
    pub fn first_write<'a>(&self, diff: &'a ObjectDiff) -> Write<'a> {
        let Some(record) = self.records.get(diff.id()) else { return Write::desired(diff) };
        let mut body = diff.desired().to_json();
        set(&mut body, &["metadata", "annotations", LAST_WORKING], record.as_str());
        Write { diff, body }
    }

    /// Once the change is proven, writes the objects that have a record again without it.
    pub async fn confirm(&self, on: &ClusterReconciler<'_>, changes: &ChangeSet) -> Result<(), Failure> {
        let recorded = changes.to_write().filter(|diff| self.records.contains_key(diff.id()));
        apply::together(on, recorded.map(Write::desired).collect()).await
    }

    /// After the writes: waits until all that worked works again.
    pub async fn check(&self, on: &ClusterReconciler<'_>) -> Result<(), Failure> {
        if self.may_lag {
            tokio::time::sleep(FOR_NOTICE).await;
        }
        wait::for_recovery(on, &self.working).await
    }

    /// Prunes the objects that a declared object still names, ahead of all others, while they can still be put back.
    pub async fn prune_dependencies(&self, on: &ClusterReconciler<'_>) -> Result<(), Failure> {
        if self.dependencies.is_empty() || self.working.is_empty() {
            return Ok(());
        }
        prune::objects(on, &self.dependencies).await?;
        self.check(on).await
    }

    pub async fn roll_back(&self, on: &ClusterReconciler<'_>) -> Rollback {
        let Some(snapshot) = &self.snapshot else { return Rollback::NotTried };
        let on = &on.with_new_deadline();
        let restored = on.waiting_out_outages(async {
            let mut except = rollback::restore(on, snapshot).await?;
            except.extend(self.has_gaps.then(|| "any other object that the earlier apply wrote".to_owned()));
            self.check(on).await.map(|()| except)
        });
        restored.await.map_or_else(Rollback::Failed, |except| Rollback::Done { to: self.form, except })
    }
}

/// Whether the changes may break something that works, so that one cluster should try them before the others.
pub fn is_risky(changes: &ChangeSet, waits: bool) -> bool {
    let rolls = |diff: &ObjectDiff| is_watched(diff, waits) && !has_active_condition(diff);
    let recalled = |diff: &ObjectDiff| match diff.live().and_then(|live| annotation::last_working(live)) {
        Some((before, _)) => diff.with_live(Some(Arc::new(before))),
        None => diff.clone(),
    };
    changes.to_write().map(recalled).any(|diff| is_rewired(&diff) || rolls(&diff))
        || changes.to_prune().iter().any(|live| is_still_named(changes, &live.id))
}

fn works(live: &Live) -> bool {
    live.is_full() && !live.is_terminating() && kinds::of(&live.id).readiness.works(&live.json())
}

fn has_active_condition(diff: &ObjectDiff) -> bool {
    kinds::of(diff.id()).readiness.once_active().active_state(&Json::Null).is_some()
}

fn is_watched(diff: &ObjectDiff, waits: bool) -> bool {
    (waits || has_active_condition(diff))
        && kinds::of(diff.id()).readiness.once_active().wait(diff.desired().manifest()) != Wait::Nothing
        && diff.live().is_some_and(|live| works(live))
}

fn is_rewired(diff: &ObjectDiff) -> bool {
    let live = diff.live().filter(|live| live.is_full() && !live.id.is_crd());
    live.is_some_and(|live| {
        kinds::wiring(diff.id(), &live.json()) != kinds::wiring(diff.id(), diff.desired().manifest())
    })
}

fn is_still_named(changes: &ChangeSet, id: &ObjectId) -> bool {
    let Some(kind) = kinds::named_by(id) else { return false };
    let mut candidates = changes.objects().iter().filter(|diff| diff.id().is(kind.group(), &kind.name));
    candidates.any(|diff| kinds::names(diff.id(), diff.desired().manifest(), id))
}

/// The objects that name any of these, which are of one kind. Then those that name them, and so on up to a kind whose
/// status speaks for the rest.
async fn dependents(on: &ClusterReconciler<'_>, mut named: Vec<ObjectId>) -> Result<Vec<Arc<Live>>, Failure> {
    let mut all = Vec::new();
    while let Some((first, kind)) = named.first().and_then(|id| Some((id, kinds::named_by(id)?))) {
        let listing = on.cluster.list_any_version(&Query::new(kind, Detail::Full), View::Fresh).await;
        let listing = listing.map_err(|error| on.failed(first, error))?;
        let names_one = |live: &&Arc<Live>| {
            let json = live.json();
            named.iter().any(|id| kinds::names(&live.id, &json, id))
        };
        let found: Vec<_> = listing.iter().filter(names_one).cloned().collect();
        let silent = found.iter().filter(|live| kinds::of(&live.id).readiness != Readiness::ActiveAtGeneration);
        named = silent.map(|live| live.id.clone()).collect();
        all.extend(found);
    }
    Ok(all)
}

//! One resource's operation on the fleet, and all of it that only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, try_join_all};

use super::clusters::Clusters;
use super::desired::Desired;
use super::guard::{Guard, Proposal};
use super::members::Fleet;
use super::status::ClusterStatus;
use super::strategy::{Destination, Strategy};
use super::waves::{self, Candidate};
use super::{migrations, warnings};
use crate::cluster::{Cluster, Error, Kind, Whereabouts};
use crate::concurrency::each;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::reconcile::ownership::adopt::Takeover;
use crate::reconcile::ownership::annotate;
use crate::reconcile::ownership::journal::Journal;
use crate::reconcile::ownership::owners::Owners;
use crate::reconcile::write::migrate;
use crate::reconcile::{
    Alike, ChangeSet, ClusterReconciler, ObjectSet, Options, Owner, Phase, RelayedWarnings, Warning, observe, preflight,
};
use crate::run::Call;

pub struct FleetReconciler<'a> {
    pub fleet: &'a Fleet,
    pub clusters: &'a Clusters,
    pub call: &'a Call<'a>,
    pub owner: Owner,
    pub journal: Journal,
    pub alike: Alike,
    pub relayed: RelayedWarnings,
    /// By cluster name. A cluster that is absent here should hold nothing.
    pub desired: &'a BTreeMap<String, Arc<Desired>>,
    /// Kinds that earlier applies wrote, among which something may be left to prune.
    pub former_kinds: BTreeSet<Kind>,
    /// Where the desired objects are, and where earlier applies wrote any.
    pub whereabouts: Whereabouts,
    /// The clusters that state shows an earlier apply to have reached.
    pub reached: BTreeSet<String>,
    pub strategy: Box<dyn Strategy>,
    /// The strategy's options, with the provider block's `ignore_drift`.
    pub options: Options,
    pub guard: &'a dyn Guard,
    /// See [`Proposal::is_bundle`].
    pub is_bundle: bool,
    /// Whether the user has agreed to take over objects that are somebody else's.
    pub adopt: bool,
    /// Whether a `moved` block has turned another provider's resource into this one.
    pub is_moved: bool,
    /// The time that each cluster gets.
    pub timeout: Duration,
}

/// What an apply would do to one cluster, and what speaks against it.
#[derive(Default)]
pub struct ClusterPlan {
    pub changes: ChangeSet,
    /// Set if the changes would take objects from their owners, and the user has not agreed to that.
    pub unasked_takeover: Option<Takeover>,
    /// What a takeover changes. Only a plan works that out.
    pub preview: Option<Warning>,
    /// All other refusals, and warnings.
    pub diagnostics: Diagnostics,
}

/// All that a comparison of the fleet has found, by cluster name.
#[derive(Default)]
pub struct Observation {
    pub statuses: BTreeMap<String, ClusterStatus>,
    /// Of the clusters that could be read.
    pub owners: BTreeMap<String, Arc<Owners>>,
    pub errors: BTreeMap<String, Error>,
    pub warnings: Diagnostics,
}

impl Observation {
    /// The ids of the fleet's other resources that hold a desired object.
    pub fn holders(&self) -> BTreeSet<String> {
        self.owners.values().flat_map(|owners| &owners.holders).cloned().collect()
    }
}

/// By cluster name: its plan, or why it could not be read.
pub type FleetPlan<'a> = BTreeMap<&'a str, Result<ClusterPlan, Error>>;

impl ClusterPlan {
    /// The errors that stop an apply.
    pub fn refusals(&self) -> impl Iterator<Item = Diagnostic> {
        let errors = self.diagnostics.iter().filter(|found| found.is_error()).cloned();
        self.unasked_takeover.iter().map(Takeover::refusal).chain(errors)
    }
}

impl FleetReconciler<'_> {
    pub fn desired_on(&self, cluster: &str) -> &Desired {
        static NOTHING: LazyLock<Desired> = LazyLock::new(Desired::default);
        self.desired.get(cluster).map_or(&NOTHING, |desired| desired)
    }

    /// Compares the chosen clusters, among those that may be contacted, by the lists that the whole run shares.
    pub async fn observe(&self, is_chosen: impl Fn(&str) -> bool) -> Observation {
        let chosen: Vec<_> = self.clusters.iter().filter(|cluster| is_chosen(cluster.name())).collect();
        let looks = chosen.into_iter().map(|cluster| async move {
            let at = self.destination(cluster, Phase::Plan);
            let found = self.in_time(cluster, Phase::Plan, Box::pin(self.diff(&at))).await.map(|changes| {
                let status = match changes.is_in_sync() {
                    true => ClusterStatus::InSync(at.desired.hash(&self.owner.fleet)),
                    false => ClusterStatus::Drifted(changes.summary()),
                };
                (status, changes.owners().clone(), changes.warnings())
            });
            (cluster.name(), found)
        });
        let (mut all, mut warnings) = (Observation::default(), Vec::new());
        for (name, found) in each(looks).await {
            match found {
                Ok((status, owners, found)) => {
                    all.statuses.insert(name.to_owned(), status);
                    all.owners.insert(name.to_owned(), owners);
                    warnings.extend(found.into_iter().map(|warning| (name, warning)));
                }
                Err(error) => {
                    all.statuses.insert(name.to_owned(), ClusterStatus::of_error(&error));
                    all.errors.insert(name.to_owned(), error);
                }
            }
        }
        Observation { warnings: warnings::fold(warnings), ..all }
    }

    /// Compares and checks the chosen clusters, among those that may be contacted. On the clusters in `sharing`, an apply
    /// too goes by the run's shared lists.
    pub async fn plan(
        &self,
        phase: Phase,
        is_chosen: impl Fn(&str) -> bool,
        sharing: &BTreeSet<&str>,
    ) -> FleetPlan<'_> {
        let chosen: Vec<_> = self.clusters.iter().filter(|cluster| is_chosen(cluster.name())).collect();
        let plans = chosen.into_iter().map(|cluster| async move {
            let plan = Box::pin(self.plan_cluster(cluster, phase, sharing.contains(cluster.name())));
            (cluster.name(), self.in_time(cluster, phase, plan).await)
        });
        each(plans).await.into_iter().collect()
    }

    /// Runs `work` so that it waits out an outage of any cluster on which this run has begun a change.
    pub async fn waiting_out_outages<F: Future>(&self, work: F) -> F::Output {
        let work = Box::pin(work);
        match self.clusters.iter().find(|cluster| cluster.is_being_changed()) {
            Some(cluster) => cluster.waiting_out_outages(Instant::now(), self.timeout, work).await,
            None => work.await,
        }
    }

    /// An outage that began after this run's first change there is waited out, also in the plan that Terraform makes
    /// again during an apply. The read is boxed, so that a cluster takes its room only once it has its turn.
    async fn in_time<T>(
        &self,
        cluster: &Cluster,
        phase: Phase,
        read: BoxFuture<'_, Result<T, Error>>,
    ) -> Result<T, Error> {
        match phase {
            _ if cluster.is_being_changed() => cluster.waiting_out_outages(Instant::now(), self.timeout, read).await,
            Phase::Plan => tokio::time::timeout(self.timeout, read).await.unwrap_or(Err(Error::Timeout(self.timeout))),
            Phase::Apply => read.await,
        }
    }

    pub(super) fn candidate<'c>(&self, name: &'c str, changes: &ChangeSet) -> Candidate<'c> {
        Candidate {
            name,
            role: self.fleet.role_of(name),
            has_changes: changes.to_write().next().is_some(),
            controller: self.strategy.controller(changes),
        }
    }

    /// What the guard says of these changes, by cluster name. Changes that write nothing cost no request.
    pub async fn guard<'c>(&'c self, phase: Phase, mut changes: BTreeMap<&'c str, &'c ChangeSet>) -> Diagnostics {
        changes.retain(|_, changes| !changes.is_in_sync());
        let candidate = |(name, changes): (&&'c str, &&ChangeSet)| self.candidate(name, changes);
        let restarts = waves::restarts(&changes.iter().map(candidate).collect::<Vec<_>>(), self.strategy.order());
        let Self { fleet, clusters, is_bundle, ref strategy, .. } = *self;
        let (options, operator) = (strategy.options(), strategy.operator());
        let proposal = Proposal { phase, fleet, clusters, changes, options, operator, restarts, is_bundle };
        self.waiting_out_outages(self.guard.check(&proposal)).await
    }

    /// What a plan says of the changes beyond their fields, once for like clusters.
    pub async fn explain(&self, plans: &FleetPlan<'_>) -> Diagnostics {
        let read =
            plans.iter().filter_map(|(name, plan)| Some((self.clusters.get(name)?, &plan.as_ref().ok()?.changes)));
        let read: Vec<_> = read.filter(|(_, changes)| !changes.is_in_sync()).collect();
        let mut explanations = Vec::new();
        for (cluster, changes) in &read {
            explanations.push(async move {
                let warnings = self.strategy.explain(&self.destination(cluster, Phase::Plan), changes).await;
                warnings.into_iter().map(|warning| (cluster.name(), warning)).collect::<Vec<_>>()
            });
        }
        let previews = plans.iter().filter_map(|(name, plan)| Some((*name, plan.as_ref().ok()?.preview.clone()?)));
        let previews: Vec<_> = previews.collect();
        let mut found = warnings::fold(each(explanations).await.into_iter().flatten().chain(previews));
        let possible = |changes| migrate::needed(changes).into_iter().filter(|one| one.is_possible).collect();
        found.extend(
            migrations::warning(read.iter().map(|(cluster, changes)| (*cluster, possible(changes))).collect()).await,
        );
        found
    }

    /// Tells the clusters that state is about to forget this resource, and that its objects stay. Gives whether each
    /// took the mark.
    pub async fn release(&self) -> Vec<(&str, Result<bool, Error>)> {
        let marks = self.clusters.iter().map(|cluster| async move {
            let at = self.destination(cluster, Phase::Apply);
            let mark = async { annotate::as_unfinished(&at.on, self.diff(&at).await?.to_prune()).await };
            (cluster.name(), self.in_time(cluster, Phase::Apply, Box::pin(mark)).await)
        });
        each(marks).await
    }

    /// Tells the clusters that state is about to record this apply. Gives a warning for each that cannot be told.
    pub async fn finish(&self, owners: &BTreeMap<String, Arc<Owners>>, declared: &BTreeSet<Kind>) -> Diagnostics {
        let patches = self.clusters.iter().map(|cluster| async move {
            let (name, on) = (cluster.name(), self.destination(cluster, Phase::Apply).on);
            let error = annotate::as_finished(&on, &owners.get(name)?.annotated, declared).await.err()?;
            let detail = format!(
                "Cluster {name:?} has the change, but the provider's annotation for an apply under way could not be \
                 removed there: {error}\n\nThe next apply removes it."
            );
            Some(Diagnostic::warning(format!("An annotation is left on {name:?}"), detail))
        });
        self.waiting_out_outages(each(patches)).await.into_iter().flatten().collect()
    }

    /// The cluster's timeout starts to run here.
    pub(super) fn destination<'a>(&'a self, cluster: &'a Cluster, phase: Phase) -> Destination<'a> {
        let desired = self.desired_on(cluster.name());
        let on = ClusterReconciler {
            cluster,
            phase,
            may_share_lists: false,
            is_retiring: self.fleet.is_retiring(cluster.name()),
            owner: &self.owner,
            journal: &self.journal,
            alike: &self.alike,
            relayed: &self.relayed,
            options: &self.options,
            origins: &desired.origins,
            call: self.call,
            timeout: self.timeout,
            started: Instant::now(),
            warnings: Mutex::default(),
        };
        Destination { on, fleet: self.fleet, clusters: self.clusters, desired, reached: &self.reached }
    }

    pub(super) async fn plan_cluster(
        &self,
        cluster: &Cluster,
        phase: Phase,
        may_share_lists: bool,
    ) -> Result<ClusterPlan, Error> {
        let mut at = self.destination(cluster, phase);
        at.on.may_share_lists = may_share_lists;
        let at = &at;
        if phase == Phase::Apply && !at.desired.is_empty() {
            self.clusters.require_distinct(cluster).await?;
        }
        let changes = self.diff(at).await?;
        if changes.is_in_sync() {
            return Ok(ClusterPlan { changes, ..ClusterPlan::default() });
        }
        let changes = observe::find_unlabelled(&at.on, &changes).await?;
        let changes = preflight::read(&at.on, &changes).await?;
        let (changes, mut diagnostics) = self.strategy.preflight(at, changes).await?;
        let mut takeover = Takeover::of(cluster.name(), &changes, &self.owner);
        let unasked_takeover = takeover.take_if(|takeover| takeover.needs_consent && !self.adopt);
        let preview = match takeover.filter(|_| phase == Phase::Plan) {
            Some(takeover) => {
                // Another provider's resource stands for one cluster, so a `moved` block accounts for no more than that.
                let is_accounted_for = self.is_moved && self.desired.len() == 1;
                Some(takeover.warning(&changes, &self.strategy.preview(at, &changes).await?, is_accounted_for))
            }
            None => None,
        };
        diagnostics.extend(preflight::check(&at.on, &changes).await?);
        Ok(ClusterPlan { changes, unasked_takeover, preview, diagnostics })
    }

    async fn diff(&self, at: &Destination<'_>) -> Result<ChangeSet, Error> {
        let Desired { objects, deferred, namespaces, unplaced, .. } = at.desired;
        unplaced.clone().map_or(Ok(()), Err)?;
        let (mut resolved, mut unresolved) = (objects.clone(), Vec::new());
        if !deferred.is_empty() {
            let answers = objects.iter().map(|object| async move {
                Ok::<_, Error>(match deferred.get(object.id()) {
                    Some(real) => {
                        real.resolve(object, at.on.cluster, self.clusters, at.on.phase.view()).await?.map(Arc::new)
                    }
                    None => Some(object.clone()),
                })
            });
            resolved.clear();
            for (placeholder, answer) in objects.iter().zip(try_join_all(answers).await?) {
                answer.map_or_else(|| unresolved.push(placeholder.id().clone()), |object| resolved.push(object));
            }
        }
        let set = ObjectSet {
            objects: &resolved,
            unresolved: &unresolved,
            namespaces,
            former_kinds: &self.former_kinds,
            whereabouts: &self.whereabouts,
        };
        self.strategy.diff(at, &set).await
    }
}

//! What a change does to one job by itself, whatever the other jobs do.

use std::collections::HashSet;

use crate::impact::effect::{Effect, EffectReason};
use crate::impact::site::Site;
use crate::kueue::frameworks;
use crate::kueue::objects::Reference;
use crate::release::Version;
use crate::scheduler::amount::FlavorResource;
use crate::scheduler::queues::{ClusterQueue, StopPolicy};
use crate::scheduler::settings::{KueueSettings, Timeouts};
use crate::scheduler::setup::Setup;
use crate::scheduler::workload::{Job, JobName, Pods, Standing, Time, Workload};

pub type Harm = (Effect, EffectReason);

/// The release that began to count Ray's sidecars.
const COUNTS_RAY_SIDECARS: Version = Version::new(0, 19, 0);

pub struct Rules<'a> {
    site: &'a Site,
    now: Time,
    /// The namespace, kind and name of each job whose own status shows pods that are not ready.
    unready: HashSet<(&'a str, &'a str, &'a str)>,
    /// The namespace, kind and name of each pod that Kueue manages for its parent.
    parented: HashSet<(&'a str, &'a str, &'a str)>,
    /// Whether anything changes by which Kueue and the operators pick the jobs that they watch.
    may_abandon: bool,
    has_multikueue: bool,
}

fn key<'a>(namespace: &'a str, owner: &'a JobName) -> (&'a str, &'a str, &'a str) {
    (namespace, &owner.kind, &owner.name)
}

pub fn recounts_ray(before: &KueueSettings, after: &KueueSettings) -> bool {
    before.version < COUNTS_RAY_SIDECARS && after.version >= COUNTS_RAY_SIDECARS
}

/// The timeouts after the change, if they may evict a job that the earlier ones would not.
pub fn stricter_timeouts(before: &Setup, after: &Setup) -> Option<Timeouts> {
    let next = after.running_kueue()?.pods_ready?;
    let recovery = |timeouts: Timeouts| timeouts.recovery.unwrap_or(Time::MAX);
    let last = before.kueue.as_ref().and_then(|kueue| kueue.pods_ready);
    last.is_none_or(|last| next.start < last.start || recovery(next) < recovery(last)).then_some(next)
}

/// Whether two quotas may be for one resource of the same nodes.
pub fn may_be_the_same(before: &Setup, after: &Setup, held: &FlavorResource, offered: &FlavorResource) -> bool {
    let flavor = |name: &str| after.flavors.get(name).or(before.flavors.get(name));
    held.resource == offered.resource
        && flavor(&held.flavor).zip(flavor(&offered.flavor)).is_none_or(|(old, new)| old.overlaps(new))
}

/// Why nothing on this cluster will watch the job any more. If it waits, Kueue still admits its Workload, which then
/// holds quota for a job that never starts. `has_parent` tells whether it is a pod that Kueue manages for its parent.
pub fn abandons(site: &Site, workload: &Workload, has_parent: bool) -> Option<EffectReason> {
    let Site { before, after, .. } = site;
    let owner = workload.owner.as_ref()?;
    let mut uninstalled = after.removed.operators.iter();
    if let Some((_, operator)) = uninstalled.find(|((group, kind), _)| **group == *owner.group && **kind == *owner.kind)
    {
        return Some(EffectReason::Uninstalled(operator.clone()));
    }
    let (last, next) = site.settings()?;
    let framework = frameworks::of_kind(&owner.group, &owner.kind);
    let is_dispatched = before.dispatches(workload);
    let manages = |kueue: &KueueSettings| {
        framework.is_none_or(|framework| kueue.jobs.has(framework))
            && (!owner.is_pod() || has_parent || kueue.jobs.plain_pods)
            && (!is_dispatched || kueue.jobs.dispatches(&owner.group, &owner.kind))
    };
    if manages(last) && !manages(next) {
        return Some(EffectReason::FrameworkRemoved(
            framework.map_or(&*owner.kind, |framework| framework.name).to_owned(),
        ));
    }
    let covers = |kueue: &KueueSettings, setup: &Setup| kueue.jobs.covers(&setup.labels_of(workload.namespace()), true);
    (covers(last, before) && !covers(next, after))
        .then(|| EffectReason::NamespaceUnmanaged(workload.namespace().to_owned()))
}

impl<'a> Rules<'a> {
    pub fn new(site: &'a Site, now: Time) -> Self {
        let unready = site.jobs.iter().filter(|job| job.is_unready).map(|job| key(&job.namespace, &job.id));
        let parented = site.jobs.iter().filter(|job| job.is_managed_for_parent).map(|job| key(&job.namespace, &job.id));
        let Site { before, after, .. } = site;
        let may_abandon = !after.removed.operators.is_empty()
            || site.settings().is_some_and(|(last, next)| last.jobs != next.jobs)
            || before.namespaces != after.namespaces;
        let has_multikueue =
            [before, after].iter().any(|setup| setup.checks.keys().any(|check| setup.connections_of(check).is_some()));
        Self { site, now, unready: unready.collect(), parented: parented.collect(), may_abandon, has_multikueue }
    }

    /// The gravest effect on a Workload.
    pub fn verdict(&self, workload: &Workload) -> Option<Harm> {
        if let (Standing::Deactivated(since), None) = (workload.standing, &workload.reservation) {
            return self.deleted(workload, since?);
        }
        let has_parent =
            workload.owner.as_ref().is_some_and(|it| self.parented.contains(&key(workload.namespace(), it)));
        // A copy that waits on one worker may go to another, so its job is judged with those that await dispatch.
        let stays = workload.reservation.is_some() || !workload.is_copy;
        let abandoned = if stays && self.may_abandon { abandons(self.site, workload, has_parent) } else { None };
        let any = [
            abandoned.map(|reason| (Effect::Lost, reason)),
            if self.has_multikueue { self.multikueue(workload) } else { None },
            self.disowned(workload),
            self.provisioning(workload),
            self.flavor_replaced(workload),
            self.queue_replaced(workload),
        ];
        let running = workload.running_since().map(|since| {
            [
                self.site.after.removed.kueue.then_some((Effect::Lost, EffectReason::KueueGone)),
                self.drained(workload),
                self.pods_not_ready(workload, since),
                self.check_added(workload),
                self.ray(workload),
                self.later_pods_refused(workload),
            ]
        });
        any.into_iter().chain(running.into_iter().flatten()).flatten().min_by_key(|(effect, _)| *effect)
    }

    /// The API server will refuse the pods that replace a running job's. A plain pod is never replaced, and a dispatched
    /// job has no pods on the manager.
    fn later_pods_refused(&self, workload: &Workload) -> Option<Harm> {
        let (Site { before, after, .. }, namespace) = (self.site, workload.namespace());
        let owner = workload.owner.as_ref()?;
        if before.dispatches(workload) || owner.is_pod() && !self.parented.contains(&key(namespace, owner)) {
            return None;
        }
        let class = after.deleted_pod_priority(workload);
        let outside = || match (before.refusing_limit_range(workload), after.refusing_limit_range(workload)) {
            (None, Some((range, resource))) => {
                Some(format!("These jobs' {resource} is outside the LimitRange {range}"))
            }
            _ => None,
        };
        let cause = class.map(|class| format!("These jobs' pods name the PriorityClass {class}, which is deleted"));
        Some((Effect::AtRisk, EffectReason::LaterPodsRefused(cause.or_else(outside)?)))
    }

    /// A job that would have been deleted in time anyway is named only if that now happens at once.
    fn deleted(&self, workload: &Workload, deactivated: Time) -> Option<Harm> {
        let (last, next) = self.site.settings()?;
        let (owner, kept_for) = (workload.owner.as_ref()?, next.keeps_deactivated_for?);
        let is_managed = frameworks::of_kind(&owner.group, &owner.kind).is_some_and(|it| next.jobs.has(it));
        let is_sooner =
            last.keeps_deactivated_for.is_none_or(|last| kept_for < last && self.now - deactivated >= kept_for);
        (is_managed && is_sooner && !workload.is_copy).then_some((Effect::Lost, EffectReason::DeactivatedIsDeleted))
    }

    /// A manager stops following the jobs that it has on its workers. Those that no worker has admitted yet keep their
    /// copies there, which still may be.
    fn disowned(&self, workload: &Workload) -> Option<Harm> {
        let (last, next) = self.site.settings()?;
        if workload.reservation.is_none() || !self.site.before.dispatches(workload) {
            return None;
        }
        match (last.multikueue_origin.as_ref()?, &next.multikueue_origin) {
            (_, None) => workload.is_running().then_some((Effect::Lost, EffectReason::MultiKueueSwitchedOff)),
            (last, Some(next)) => (last != next).then_some((Effect::Lost, EffectReason::OriginChanged)),
        }
    }

    /// Kueue deletes a job's ProvisioningRequest once no check of the job would make the same one.
    fn provisioning(&self, workload: &Workload) -> Option<Harm> {
        let Site { before, after, .. } = self.site;
        workload.reservation.as_ref().filter(|reservation| !reservation.is_evicted)?;
        let check = workload.checks.iter().find(|check| {
            let Some(last) = before.provisioning_of(check).filter(|it| it.provisions(workload)) else { return false };
            let has_check = |setup: &Setup| {
                setup.queue_of(workload).is_none_or(|(_, it)| it.checks_for(workload.usage()).any(|own| own == *check))
            };
            let next = after.provisioning_of(check).filter(|next| next.provisions(workload));
            has_check(before) && !(has_check(after) && next.is_some_and(|next| next.accepts_requests_of(last)))
        })?;
        Some((Effect::AtRisk, EffectReason::ProvisioningDeleted(check.clone())))
    }

    /// The job gains or loses its MultiKueue check. Kueue settles when a job is created whether MultiKueue runs it.
    fn multikueue(&self, workload: &Workload) -> Option<Harm> {
        let Site { before, after, .. } = self.site;
        let has_check = |setup: &Setup, queue: &ClusterQueue| {
            queue.checks_for(workload.usage()).any(|check| setup.connections_of(check).is_some())
        };
        let ((_, last), (name, next)) = (before.queue_of(workload)?, after.queue_of(workload)?);
        let bears_check = before.dispatches(workload);
        let queue = name.to_owned();
        match (has_check(before, last), has_check(after, next)) {
            (false, true) if !bears_check => {
                let effect = if workload.reservation.is_some() { Effect::Lost } else { Effect::Stranded };
                Some((effect, EffectReason::MultiKueueAdded(queue)))
            }
            // The check is only late if the queue lists one that does not exist yet.
            (true, false) if next.checks.keys().all(|check| after.checks.contains_key(check)) => {
                let unlisted = workload.usage().first().filter(|_| after.multikueue_check(next).is_some());
                let reason = match unlisted {
                    Some((held, _)) => EffectReason::FlavorLeavesMultiKueue { queue, old: held.flavor.clone() },
                    None => EffectReason::MultiKueueRemoved(queue),
                };
                Some((Effect::Lost, reason))
            }
            _ => None,
        }
    }

    /// The job's flavor leaves its queue while a flavor that may have the same nodes has quota. Or it has left already,
    /// and such a flavor gains quota. Under concurrent admission the job does not outlast its flavor.
    fn flavor_replaced(&self, workload: &Workload) -> Option<Harm> {
        let Site { before, after, .. } = self.site;
        let name = workload.reserved_in().filter(|_| workload.is_running())?;
        let (last, next) = (before.queues.get(name)?, after.queues.get(name)?);
        if after.is_concurrent(next) {
            let (held, _) =
                workload.usage().iter().find(|(held, _)| last.lists(&held.flavor) && !next.lists(&held.flavor))?;
            return Some((
                Effect::Stopped,
                EffectReason::VariantDeleted { queue: name.to_owned(), flavor: held.flavor.clone() },
            ));
        }
        let replaces = |held: &FlavorResource, offered: &FlavorResource| {
            let can_be_had = next.share.nominal(offered) > 0 || next.share.parent.is_some();
            let grows = next.share.nominal(offered) > last.share.nominal(offered);
            (grows || (can_be_had && last.lists(&held.flavor))) && may_be_the_same(before, after, held, offered)
        };
        workload.usage().iter().filter(|(held, _)| !next.lists(&held.flavor)).find_map(|(held, _)| {
            let (old, new) = (&held.flavor, &next.share.quotas.keys().find(|offered| replaces(held, offered))?.flavor);
            Some((
                Effect::Lost,
                EffectReason::FlavorReplaced { queue: name.to_owned(), old: old.clone(), new: new.clone() },
            ))
        })
    }

    /// The job's queue goes, and a new one has quota that may be on the same nodes.
    fn queue_replaced(&self, workload: &Workload) -> Option<Harm> {
        let Site { before, after, .. } = self.site;
        let old = workload.reserved_in().filter(|_| workload.is_running())?;
        if before.queues.get(old)?.is_terminating || !after.queues.get(old)?.is_terminating {
            return None;
        }
        let offers_again = |queue: &ClusterQueue| {
            let mut offered = queue.share.quotas.iter().filter(|(_, quota)| quota.nominal > 0);
            offered.any(|(offered, _)| {
                workload.usage().iter().any(|(held, _)| may_be_the_same(before, after, held, offered))
            })
        };
        let (new, _) =
            after.queues.iter().find(|(name, queue)| !before.queues.contains_key(*name) && offers_again(queue))?;
        Some((Effect::Lost, EffectReason::QueueReplaced { old: old.to_owned(), new: new.clone() }))
    }

    /// Kueue finds a job's ClusterQueue through its LocalQueue, and only while that is open.
    fn drained(&self, workload: &Workload) -> Option<Harm> {
        let Site { before, after, .. } = self.site;
        let local = &workload.local_queue;
        let local_drains = |setup: &Setup| {
            setup.local_queues.get(local).is_some_and(|queue| queue.stop_policy == StopPolicy::HoldAndDrain)
        };
        if local_drains(after) {
            return (!local_drains(before))
                .then(|| (Effect::Stopped, EffectReason::Drained(Reference::local_queue(&local.0, &local.1))));
        }
        let drains = |(_, queue): &(&str, &ClusterQueue)| queue.stop_policy == StopPolicy::HoldAndDrain;
        let (name, _) = after.queue_of(workload).filter(drains)?;
        let is_open = |setup: &Setup| local.1.is_empty() || setup.is_open(local);
        let drained_before = before.queue_of(workload).filter(drains).is_some();
        match (is_open(before), is_open(after)) {
            (true, true) if !drained_before => Some((Effect::Stopped, EffectReason::Drained(Reference::queue(name)))),
            (false, true) if !before.local_queues.contains_key(local) => {
                Some((Effect::Stopped, EffectReason::Drained(Reference::queue(name))))
            }
            (true, false) if drained_before => None,
            (true, false) | (false, true) => Some((Effect::AtRisk, EffectReason::DrainedUnlessClosed(name.to_owned()))),
            _ => None,
        }
    }

    fn pods_not_ready(&self, workload: &Workload, admitted: Time) -> Option<Harm> {
        let timeouts = stricter_timeouts(&self.site.before, &self.site.after)?;
        let is_overdue = self.now - admitted >= timeouts.start;
        let stopped = (Effect::Stopped, EffectReason::PodsNotReady);
        match (workload.pods, &workload.owner) {
            (Pods::Ready, _) => None,
            (Pods::RecoveringSince(since), _) => (self.now - since >= timeouts.recovery?).then_some(stopped),
            (Pods::Starting, _) => is_overdue.then_some(stopped),
            // Nothing will ever report on a Workload that has no job.
            (Pods::Unreported, None) => (!workload.is_copy).then_some(stopped),
            (Pods::Unreported, Some(_)) if !is_overdue => None,
            (Pods::Unreported, Some(owner)) if self.unready.contains(&key(workload.namespace(), owner)) => {
                Some(stopped)
            }
            (Pods::Unreported, Some(_)) => Some((Effect::AtRisk, EffectReason::PodsReadyUnreported)),
        }
    }

    fn check_added(&self, workload: &Workload) -> Option<Harm> {
        let Site { before, after, .. } = self.site;
        let ((_, last), (_, next)) = (before.queue_of(workload)?, after.queue_of(workload)?);
        let is_new = |check: &&str| {
            !last.checks_for(workload.usage()).any(|had| had == *check)
                && after.connections_of(check).is_none()
                && after.checks.get(*check).is_none_or(|check| check.is_active)
        };
        Some((Effect::AtRisk, EffectReason::CheckAdded(next.checks_for(workload.usage()).find(is_new)?.to_owned())))
    }

    fn ray(&self, workload: &Workload) -> Option<Harm> {
        let (before, after) = self.site.settings()?;
        let is_ray = workload.owner.as_ref().is_some_and(|owner| &*owner.group == "ray.io");
        (is_ray && recounts_ray(before, after)).then_some((Effect::AtRisk, EffectReason::RayRecounted))
    }

    /// The running jobs that Kueue starts to manage. It finds no Workload for them, and suspends them.
    pub fn newly_managed(&self) -> impl Iterator<Item = (&'a Job, EffectReason)> {
        let Site { before, after, workloads, jobs, .. } = self.site;
        let owners = workloads.iter().filter_map(|workload| Some(key(workload.namespace(), workload.owner.as_ref()?)));
        let owners: HashSet<_> = owners.collect();
        let is_external = |setup: &Setup, parent: &JobName| {
            setup.running_kueue().is_some_and(|kueue| kueue.jobs.has_external(&parent.group, &parent.kind))
        };
        let suspends = move |setup: &Setup, job: &Job| {
            let Some(kueue) = setup.running_kueue() else { return false };
            let has = |job: &JobName| frameworks::of_kind(&job.group, &job.kind).is_some_and(|it| kueue.jobs.has(it));
            let has_workload = |owner: &JobName| owners.contains(&key(&job.namespace, owner));
            // A job follows the managed job that controls it. Kueue cannot suspend an external one, and suspends its
            // children instead.
            let follows = |parent: &JobName| has(parent) || (is_external(setup, parent) && has_workload(parent));
            has(&job.id)
                && !has_workload(&job.id)
                && !job.parent.as_ref().is_some_and(follows)
                && kueue.jobs.covers(&setup.labels_of(&job.namespace), job.queue.is_some())
        };
        let all = jobs.iter().filter(move |job| !job.id.is_pod() && suspends(after, job) && !suspends(before, job));
        all.map(move |job| match job.parent.as_ref().filter(|it| is_external(before, it) && !is_external(after, it)) {
            Some(parent) => (&**job, EffectReason::ParentDisowned(parent.kind.to_string())),
            None => (&**job, EffectReason::NewlyManaged),
        })
    }
}

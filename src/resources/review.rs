//! The plan-time checks that apply to a resource's objects, whichever resource rendered them.

mod facts;
mod fields;
mod finding;
mod immutable;
mod kubernetes;
mod references;
mod served;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::future::join_all;
use serde_json::Value as Json;
use tokio::sync::OnceCell;

pub use finding::unchecked;

use self::facts::{Answer, Existence, Facts, Read};
use self::finding::{Findings, Subject};
use super::{Context, Rendering, Review};
use crate::cluster::{Cluster, Error, Kind, View};
use crate::concurrency::lock;
use crate::diagnostic::Diagnostics;
use crate::kueue::lifecycle;
use crate::kueue::objects::Reference;
use crate::run::{Call, Questions};

/// How long Terraform must have made no call, and the longest that a review waits in any case.
const LIMITS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(600));

type Done = Arc<OnceCell<()>>;

/// What the reviews of one run share.
#[derive(Default)]
pub struct Reviews {
    facts: Mutex<Facts>,
    /// By cluster and read, so that resources which are planned side by side make it once.
    reads: Mutex<BTreeMap<(String, Read), Done>>,
    questions: Questions<Arc<Subject>>,
}

fn facts(context: &Context) -> MutexGuard<'_, Facts> {
    lock(&context.reviews.facts)
}

/// Tells the reviews of other resources what this one will write. `unknown_kinds` are the kinds of which it may write
/// objects whose names are not known yet.
pub fn announce(
    context: &Context,
    rendering: &Rendering,
    is_known: bool,
    is_changed: bool,
    unknown_kinds: &[&'static str],
) {
    facts(context).plan(rendering, is_known, is_changed, unknown_kinds);
}

/// Whether a resource that was planned earlier in this run writes the CRD to the cluster.
pub fn is_crd_planned(context: &Context, cluster: &str, crd: &str) -> bool {
    facts(context).has_planned_crd(cluster, crd)
}

/// The spec that an object will have on a cluster, if that is known. Unless `may_read`, only a planned object has one.
/// A read that fails is reported by [`objects`], for each object that names this one.
pub async fn spec(context: &Context, cluster: &str, reference: &Reference, may_read: bool) -> Option<Json> {
    match facts(context).planned_spec(cluster, reference) {
        Existence::Absent if may_read => {}
        planned => return planned.known().cloned(),
    }
    match fetch(context.cluster(cluster)?, &Read::Objects(reference.kind.clone())).await {
        Ok(Answer::Specs(mut specs)) => specs.remove(reference),
        _ => None,
    }
}

/// Checks the objects against the clusters, and against the objects of the run's other resources.
pub async fn objects(review: &Review<'_>, context: &Context, call: &Call<'_>) -> Diagnostics {
    let mut found = kubernetes::check(review, context).await;
    let subject = Arc::new(Subject::new(review));
    let (findings, others) = wait_for_other_resources(&subject, context, call).await;
    found.extend(findings.report(Some(review.input)));
    let mut found: Diagnostics = found.into_iter().map(|diagnostic| review.refusal(diagnostic)).collect();
    for other in others {
        let theirs = examine(&other, context).await.report(None).into_iter();
        found.extend(theirs.map(|diagnostic| if other.is_repair { diagnostic.into_forecast() } else { diagnostic }));
    }
    // These are errors even in a resource that does not change, since another resource's change causes them.
    found.extend(served::retired_by_this_run(&subject, &facts(context)).report(None));
    found
}

/// Terraform plans resources that do not refer to each other in any order, so an object that is missing now may be
/// planned in a moment. This waits for that, and also gives the subjects of the resources that could not wait.
async fn wait_for_other_resources(
    subject: &Arc<Subject>,
    context: &Context,
    call: &Call<'_>,
) -> (Findings, Vec<Arc<Subject>>) {
    let findings = examine(subject, context).await;
    if !findings.may_be_lifted() {
        return (findings, Vec::new());
    }
    let is_open = |subject: Arc<Subject>| async move {
        let is_unchanged = subject.examined_at.load(Ordering::Relaxed) == facts(context).resources_planned();
        !call.run.is_applying() && (is_unchanged || examine(&subject, context).await.may_be_lifted())
    };
    // Terraform plans each resource again during an apply. The user has seen those warnings.
    if !call.run.is_applying()
        && let Some(others) = context.reviews.questions.wait(call, subject.clone(), LIMITS, is_open).await
        && !call.run.is_applying()
    {
        return (examine(subject, context).await, others);
    }
    Default::default()
}

/// Runs the checks, and again after reading whatever they asked for.
async fn examine(subject: &Subject, context: &Context) -> Findings {
    loop {
        let unread: BTreeSet<_> = {
            let (facts, mut findings) = (facts(context), Findings::default());
            subject.examined_at.store(facts.resources_planned(), Ordering::Relaxed);
            references::check(subject, &facts, &mut findings);
            fields::check(subject, &facts, &mut findings);
            immutable::check(subject, &facts, &mut findings);
            served::check(subject, &facts, &mut findings);
            let asked = facts.take_asked();
            if asked.iter().all(|(cluster, read)| facts.answer(cluster, read).is_some()) {
                findings.add_failed_reads(subject, &asked, &facts);
                return findings;
            }
            asked.into_iter().filter(|(cluster, read)| facts.answer(cluster, read).is_none()).collect()
        };
        let reads = unread.iter().map(async |(name, read)| {
            let once = lock(&context.reviews.reads).entry((name.clone(), read.clone())).or_default().clone();
            let record = || async {
                let answer = match context.cluster(name) {
                    Some(cluster) => fetch(cluster, read).await.unwrap_or_else(Answer::Failed),
                    None => Answer::NotContacted,
                };
                facts(context).record(name, read, answer);
            };
            once.get_or_init(record).await;
        });
        join_all(reads.collect::<Vec<_>>()).await;
    }
}

async fn fetch(cluster: &Cluster, read: &Read) -> Result<Answer, Error> {
    Ok(match read {
        Read::Objects(kind) => Answer::objects(&cluster.list_any_version(&lifecycle::query(kind), View::Shared).await?),
        Read::Crd(name) => Answer::Crd(cluster.get(&Kind::crd(), None, name).await?.map(|crd| crd.json().into())),
    })
}

#[cfg(test)]
mod tests;

//! Everything that can be refused before the first write. It runs at plan, and afresh at apply.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;

use super::controller::storage_version;
use super::survey::{Item, Survey, listed};
use super::{Job, guards};
use crate::cluster::{Cluster, Detail, Error, Query, View};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::kueue::lifecycle;
use crate::syntax::json::Lookup;

/// With more missing objects of a kind than this, one list is cheaper than a get for each.
const GETS: usize = 3;

impl Job<'_> {
    pub(super) async fn preflight(&self, cluster: &Cluster, view: View) -> Result<(Survey, Diagnostics), Error> {
        let mut survey = self.survey(cluster, view).await?;
        let mut found = Diagnostics::default();
        if survey.is_clean() {
            return Ok((survey, found));
        }
        self.find_namesakes(cluster, &mut survey, view).await?;
        self.check_takeover(cluster, &mut survey, view, &mut found).await?;
        found.extend(survey.items.iter().filter_map(|item| frozen(cluster, item)));
        check_stored_versions(cluster, &mut survey, &mut found).await?;
        guards::check(self, cluster, &survey, view, &mut found).await?;
        Ok((survey, found))
    }

    /// The survey sees only labelled objects, so one that it found missing may be there and be somebody else's.
    pub(super) async fn find_namesakes(&self, cluster: &Cluster, survey: &mut Survey, view: View) -> Result<(), Error> {
        let mut missing = BTreeMap::<_, Vec<&mut Item>>::new();
        for item in survey.items.iter_mut().filter(|item| item.live.is_none() && !item.is_namespace()) {
            missing.entry((item.object.kind().clone(), item.id().namespace.clone())).or_default().push(item);
        }
        let searches = missing.into_iter().map(|((kind, namespace), mut items)| async move {
            if items.len() > GETS {
                let query = Query::new(kind.clone(), Detail::Metadata).in_namespace(namespace.as_deref());
                let listing = cluster.list_any_version(&query, view).await?;
                let names: BTreeSet<_> = listing.iter().map(|live| &live.id.name).collect();
                items.retain(|item| names.contains(&item.id().name));
            }
            let (kind, namespace) = (&kind, namespace.as_deref());
            let gets = items.into_iter().map(|item| async move {
                item.live = cluster.get(kind, namespace, &item.id().name).await?.map(Arc::new);
                item.drift = self.drift(item);
                Ok::<_, Error>(())
            });
            try_join_all(gets).await
        });
        try_join_all(searches).await.map(drop)
    }
}

/// An object that a finalizer holds cannot be made again under its name.
fn frozen(cluster: &Cluster, item: &Item) -> Option<Diagnostic> {
    let live = item.live.as_ref().filter(|live| item.needs_write() && lifecycle::is_held_kind(&live.id))?;
    let field = lifecycle::immutable_change(&live.json(), item.object.outline()).filter(|_| !live.is_terminating())?;
    let detail = format!(
        "On cluster {:?}, `spec.{field}` of {} is immutable, and Kueue's finalizer keeps the object from being made \
         again while anything uses it.\n\nChange `name` along with it: the new object is made, and the old one goes \
         once nothing uses it.",
        cluster.name(),
        live.id,
    );
    Some(Diagnostic::error("An immutable field would change", detail))
}

async fn check_stored_versions(cluster: &Cluster, survey: &mut Survey, found: &mut Diagnostics) -> Result<(), Error> {
    let is_changing_crd = |item: &Item| item.id().is_crd() && item.needs_write();
    try_join_all(survey.items.iter_mut().filter(|item| is_changing_crd(item)).map(|item| item.look_closely(cluster)))
        .await?;
    let (mut stranded, mut moved) = (Vec::new(), Vec::new());
    for item in survey.items.iter().filter(|item| is_changing_crd(item)) {
        let Some(live) = item.live.as_ref().map(|live| live.json()) else { continue };
        let (wanted, name) = (item.object.outline(), &item.id().name);
        let is_kept =
            |stored: &str| wanted.items(&["spec", "versions"]).any(|version| version.text(&["name"]) == stored);
        let stored = live.items(&["status", "storedVersions"]).map(|version| version.text(&[]));
        stranded.extend(stored.filter(|version| !is_kept(version)).map(|version| format!("{name} ({version})")));
        if storage_version(&live) != storage_version(wanted) {
            moved.push(name.clone());
        }
    }
    survey.irreversible = !moved.is_empty();
    if !stranded.is_empty() {
        let detail = format!(
            "On cluster {:?}, these CRDs have a version in `status.storedVersions` that the new definition lacks: {}. \
             Objects stored at it could no longer be read.\n\nTo migrate, first move to a release that serves both \
             versions and stores the one that stays, rewrite every object (`kubectl get KIND -A -o json | kubectl \
             replace -f -`), and remove the other version from `status.storedVersions`.",
            cluster.name(),
            listed(stranded, 12),
        );
        found.push(Diagnostic::error("Stored objects would be stranded", detail));
    } else if survey.irreversible {
        let detail = format!(
            "On cluster {:?}, the storage version of these CRDs changes: {}. CRDs are never rolled back, so if the \
             controller does not come up, the rollout stops there without a rollback.",
            cluster.name(),
            listed(moved, 3),
        );
        found.push(Diagnostic::warning("This upgrade cannot be rolled back", detail));
    }
    Ok(())
}

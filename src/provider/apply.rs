//! Apply and destroy, and the truthful state that they leave however far they got.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use tokio_util::sync::CancellationToken;

use super::interrupted;
use super::managed::{ManagedResource, Operation, content_hash, hashes, kinds, whereabouts};
use super::note::Note;
use super::ownership::handover::{self, FINISHING};
use super::ownership::identity::Recalled;
use super::ownership::joining;
use super::plan::design;
use super::record::{Entries, Private, entries, id_of, with_entries};
use super::reporting;
use super::retirement::{self, Departures, LeavingInstall};
use super::session::InCall;
use super::settle::Settlement;
use crate::cluster::Kind;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{ClusterStatus, FleetOutcome, FleetReconciler, Outcome, rollout};
use crate::plugin::{Applied, Change, Instance, Value};
use crate::reconcile::Owner;
use crate::reconcile::ownership::journal::Unrecorded;
use crate::report::Reporter;
use crate::resources::Rendering;
use crate::schema::Input;

impl ManagedResource {
    /// An error means that nothing was written.
    pub async fn apply(
        &self,
        session: InCall<'_>,
        change: &Change,
        stop: &CancellationToken,
        reporter: Option<&Reporter>,
    ) -> Result<Applied, Diagnostics> {
        let (is_create, is_destroy) = (change.prior.is_null(), change.next.is_null());
        let prepared = stop.run_until_cancelled(self.prepare(session, change)).await;
        let (input, rendering, (mut private, unsearched)) = prepared.ok_or_else(interrupted)??;
        let fleet = &session.context.fleet;
        let (before, desired) = (entries(&change.prior), hashes(&rendering, fleet.name()));

        let mut outdated = private.outdated(fleet, &before, &desired);
        let mut reconciler = self.reconciler(session, &input, &rendering, &private, Operation::of(change));
        let successor = private.successor.take();
        if !is_destroy {
            let search = async {
                // The plan has shown the warnings of both.
                self.inherit(&mut reconciler, (change, &private), &rendering, |name| outdated.contains(name)).await;
                joining::search(&mut reconciler, &private.joined).await;
            };
            stop.run_until_cancelled(Box::pin(search)).await.ok_or_else(interrupted)?;
            private.predecessors = reconciler.owner.predecessors.clone();
            private.kinds = reconciler.former_kinds.clone();
        } else if let Some(successor) = successor {
            stop.run_until_cancelled(handover::release(&reconciler, &successor)).await.ok_or_else(interrupted)??;
            return Ok(Applied::default());
        } else if session.is_replaced(&private) {
            return Ok(Applied::default());
        }
        let is_put_off = reconciler.strategy.operator().is_some() && !is_destroy;
        let departures = Departures::check(&session, &before, &private, is_put_off);
        let departures = stop.run_until_cancelled(departures).await.ok_or_else(interrupted)??;
        outdated.retain(|name| !departures.later.contains(name));
        let is_chosen = |name: &str| !fleet.is_retiring(name) || departures.now.contains(name);

        let declared = kinds(&rendering);
        reconciler.journal.unrecorded = match &declared - &private.kinds {
            _ if is_create => Unrecorded::Everything,
            new if new.is_empty() => Unrecorded::Nothing,
            new => Unrecorded::Kinds(new),
        };
        private.kinds.extend(declared.clone());
        private.whereabouts = reconciler.whereabouts.clone();
        reconciler.reached = private.reached(&before);
        let report = Mutex::new(FleetOutcome { outcomes: departures.done(fleet), ..FleetOutcome::default() });
        let rollout = Box::pin(stop.run_until_cancelled(rollout::apply(&reconciler, is_chosen, &outdated, &report)));
        let finished = reporting::follow(reporter, (&self.label(change), fleet), &report, rollout).await.is_some();
        let FleetOutcome { outcomes, mut diagnostics, owners } =
            report.into_inner().unwrap_or_else(PoisonError::into_inner);
        diagnostics.extend((!finished).then(interrupted));
        diagnostics.extend(unsearched);

        let was_written =
            outcomes.iter().any(|(name, outcome)| is_chosen(name) && !matches!(outcome, Outcome::Unreachable(_)));
        let postponed = own_postponed(&reconciler);
        private.leaving.extend(departures.unfinished(&outcomes, |name| postponed.contains_key(name)));
        let planned = entries(&change.next);
        let settlement =
            Settlement { before: &before, planned: &planned, desired: &desired, outdated: &outdated, is_destroy };
        let mut after = settlement.entries(fleet, outcomes, &mut diagnostics);
        if !diagnostics.has_errors() {
            if session.notes.note_applied(change) {
                diagnostics
                    .extend(stop.run_until_cancelled(design::judge_at_apply(&session)).await.unwrap_or_default());
            }
            if !departures.later.is_empty() {
                let install = LeavingInstall { resource: self.schema.name, input, private: private.clone() };
                retirement::put_off(&session, &departures.later, &install).await;
            }
            if after
                .iter()
                .all(|(name, entry)| matches!(entry, ClusterStatus::InSync(hash) if desired.get(name) == Some(hash)))
            {
                private.end_takeover();
                // Kinds and namespaces stay listed while a former owner's objects must be reported.
                if private.predecessors.former.is_empty() {
                    private
                        .kinds
                        .retain(|kind| declared.contains(kind) || postponed.values().any(|it| it.contains(kind)));
                    private.whereabouts = whereabouts(&rendering);
                }
            }
            for id in &private.predecessors.replaced {
                // Under `create_before_destroy`, that instance's destroy is still to come.
                session.context.run.announced().replaced.insert(id.clone(), String::new());
                Note::of(id).forget();
            }
            if !is_destroy {
                let note = is_create.then(|| Note::of(&private.instance));
                note.iter().for_each(|note| note.write(FINISHING));
                diagnostics
                    .extend(stop.run_until_cancelled(reconciler.finish(&owners, &declared)).await.unwrap_or_default());
                note.iter().for_each(Note::forget);
            }
            // Terraform holds a successful apply to its plan. The next refresh finds what was only warned of.
            after.retain(|name, _| !change.next.get("applied").get(name).is_null());
            after.extend(planned);
        } else if is_create && (was_written || !private.predecessors.replaced.is_empty()) {
            diagnostics.push(unrecorded(&private));
        }
        // If every cluster is as it was, so is the state, and the former configuration plans nothing.
        let has_failure = after.values().any(|entry| matches!(entry, ClusterStatus::Failed(_)));
        let is_undone = diagnostics.has_errors() && after == before && !has_failure;
        if self.resource.has_short_plans() && !is_destroy && !is_undone {
            private.content_hash = Some(content_hash(&desired));
        }
        private.remember(&before, &after);
        private.note_fingerprints(fleet, |_| false, &*session.context.clusters.fingerprints().await);
        let state =
            if is_undone { change.prior.clone() } else { self.state_after(change, &after, &private, &diagnostics) };
        Ok((Instance { state, private: private.encode() }, diagnostics))
    }

    fn state_after(&self, change: &Change, after: &Entries, private: &Private, diagnostics: &Diagnostics) -> Value {
        match (Operation::of(change), diagnostics.has_errors()) {
            (Operation::Delete, false) => Value::Null,
            (Operation::Delete, true) => with_entries(&change.prior, after),
            // Terraform would taint the resource, and next uninstall it from the clusters that are well.
            (Operation::Create, true) => Value::Null,
            (Operation::Create, false) => self.with_id(with_entries(&change.next, after), private),
            _ => with_entries(&change.next, after),
        }
    }

    async fn prepare(&self, session: InCall<'_>, change: &Change) -> Result<(Input, Rendering, Recalled), Diagnostics> {
        let (mut private, warnings) = self.private_for(session, change).await?;
        if private.instance.is_empty() {
            private.instance = id_of(&change.next).map_or_else(|| self.new_id(&change.next), str::to_owned);
            session.context.run.announced().created.insert(private.instance.clone());
        }
        if change.next.is_null() {
            return Ok((
                self.schema.check(&change.prior).unwrap_or_default(),
                Rendering::default(),
                (private, warnings),
            ));
        }
        let input = self.schema.check(&change.next)?;
        let rendering = self.resource.render(&input, &session.context).await?;
        session.refuse_duplicates().await?;
        if rendering.diagnostics.has_errors() {
            Err(rendering.diagnostics)
        } else {
            Ok((input, rendering, (private, warnings)))
        }
    }
}

/// By cluster, the kinds of the resource's objects whose deletion is put off. A cluster that has none is left out.
fn own_postponed(reconciler: &FleetReconciler<'_>) -> BTreeMap<String, BTreeSet<Kind>> {
    let mut own = BTreeMap::<_, BTreeSet<_>>::new();
    for (name, objects) in &reconciler.call.run.announced().postponed {
        for live in objects.iter().filter(|live| reconciler.owner.owns(live)) {
            own.entry(name.clone()).or_default().insert(live.kind.clone());
        }
    }
    own
}

fn unrecorded(private: &Private) -> Diagnostic {
    let detail = format!(
        "The resource is not in state, and the next apply takes over whatever this one wrote. If you change its \
         `name` or remove it first, delete those objects by hand: they bear the label `{}`.",
        Owner::instance_selector(&private.instance),
    );
    Diagnostic::warning("The first apply did not finish", detail)
}

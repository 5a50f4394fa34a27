//! Apply and destroy, and the truthful state that they leave however far they got.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use tokio_util::sync::CancellationToken;

use super::interrupted;
use super::managed::{ManagedResource, Operation, content_hash, hashes, kinds, whereabouts};
use super::note::Note;
use super::ownership::handover::{self, FINISHING};
use super::ownership::identity::Recalled;
use super::ownership::joining;
use super::plan::design;
use super::record::{Private, entries, id_of, with_entries};
use super::reporting;
use super::retirement::{self, LeavingInstall};
use super::session::InCall;
use super::settle::Settlement;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{ClusterStatus, FleetOutcome, Outcome, rollout};
use crate::plugin::{Applied, Change, Instance, Value};
use crate::reconcile::ownership::journal::Unrecorded;
use crate::reconcile::{Owner, Phase};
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
        let is_destroy = change.next.is_null();
        let prepared = stop.run_until_cancelled(self.prepare(session, change)).await;
        let (input, rendering, (mut private, unsearched)) = prepared.ok_or_else(interrupted)??;
        let fleet = &session.context.fleet;
        let (before, desired) = (entries(&change.prior), hashes(&rendering, fleet.name()));

        let mut outdated = private.outdated(fleet, &before, &desired);
        let mut reconciler = self.reconciler(session, &input, &rendering, &private, Operation::of(change));
        let successor = private.successor.take();
        if !is_destroy {
            // The plan has shown the warnings.
            let found = self.inherit(&mut reconciler, (change, &private), &rendering, |name| outdated.contains(name));
            stop.run_until_cancelled(found).await.ok_or_else(interrupted)?;
            stop.run_until_cancelled(joining::search(&mut reconciler, &private.joined))
                .await
                .ok_or_else(interrupted)?;
            (private.predecessors, private.kinds) =
                (reconciler.owner.predecessors.clone(), reconciler.former_kinds.clone());
        } else if let Some(successor) = successor {
            stop.run_until_cancelled(handover::release(&reconciler, &successor)).await.ok_or_else(interrupted)??;
            return Ok(Applied::default());
        } else if session.is_replaced(&private) {
            return Ok(Applied::default());
        }
        let mut leaving = retirement::leaving(fleet, &before);
        // State has no entries for the objects of a failed first apply, or of the instance that this one replaces.
        if !private.predecessors.inherited.is_empty() {
            leaving.extend(fleet.retiring());
        }
        let refusals = retirement::refusals(&session, &leaving, Phase::Apply);
        let refusals = stop.run_until_cancelled(refusals).await.ok_or_else(interrupted)?;
        if refusals.has_errors() {
            return Err(refusals);
        }
        let retired = fleet.retiring().filter(|name| !leaving.contains(name));
        let outcomes = retired.map(|name| (name.to_owned(), Outcome::Done)).collect();
        let is_put_off = reconciler.strategy.operator().is_some() && !is_destroy;
        let (now, later) = if is_put_off { (BTreeSet::new(), leaving) } else { (leaving, BTreeSet::new()) };
        outdated.retain(|name| !later.contains(name));
        let is_chosen = |name: &str| !fleet.is_retiring(name) || now.contains(name);

        let (declared, report) = (kinds(&rendering), Mutex::new(FleetOutcome { outcomes, ..FleetOutcome::default() }));
        let unrecorded_writes = match &declared - &private.kinds {
            _ if change.prior.is_null() => Unrecorded::Everything,
            new if new.is_empty() => Unrecorded::Nothing,
            new => Unrecorded::Kinds(new),
        };
        private.kinds.extend(declared.clone());
        private.whereabouts = reconciler.whereabouts.clone();
        reconciler.journal.unrecorded = unrecorded_writes;
        reconciler.reached = private.reached(&before);
        let rollout = Box::pin(stop.run_until_cancelled(rollout::apply(&reconciler, is_chosen, &outdated, &report)));
        let finished = reporting::follow(reporter, (&self.label(change), fleet), &report, rollout).await.is_some();
        let FleetOutcome { outcomes, mut diagnostics, owners } =
            report.into_inner().unwrap_or_else(PoisonError::into_inner);
        diagnostics.extend((!finished).then(interrupted));
        diagnostics.extend(unsearched);

        let was_written =
            outcomes.iter().any(|(name, outcome)| is_chosen(name) && !matches!(outcome, Outcome::Unreachable(_)));
        let planned = entries(&change.next);
        let settlement =
            Settlement { before: &before, planned: &planned, desired: &desired, outdated: &outdated, is_destroy };
        let is_done = |name: &str| matches!(outcomes.get(name), Some(Outcome::Done));
        let emptied: BTreeSet<_> = now.iter().copied().filter(|name| is_done(name)).collect();
        let mut after = settlement.entries(fleet, outcomes, &mut diagnostics);
        let postponed = session.context.run.announced().postponed.clone();
        let has_postponed = |name: &str| postponed.get(name).into_iter().flatten().any(|it| reconciler.owner.owns(it));
        let unfinished = now.iter().filter(|name| !emptied.contains(**name) || has_postponed(name));
        private.leaving.extend(unfinished.chain(&later).map(|name| (*name).to_owned()));
        if !diagnostics.has_errors() {
            if session.notes.note_applied(change) {
                diagnostics
                    .extend(stop.run_until_cancelled(design::judge_at_apply(&session)).await.unwrap_or_default());
            }
            if !later.is_empty() {
                let install = LeavingInstall { resource: self.schema.name, input, private: private.clone() };
                retirement::put_off(&session, &later, &install).await;
            }
            if after
                .iter()
                .all(|(name, entry)| matches!(entry, ClusterStatus::InSync(hash) if desired.get(name) == Some(hash)))
            {
                private.end_takeover();
                // A kind stays listed while a deletion is put off, or a former owner's objects must be reported.
                let ours = postponed.values().flatten().filter(|live| reconciler.owner.owns(live));
                let listed = &declared | &ours.map(|live| live.kind.clone()).collect();
                private.kinds.retain(|kind| listed.contains(kind) || !private.predecessors.former.is_empty());
                if private.predecessors.former.is_empty() {
                    private.whereabouts = whereabouts(&rendering);
                }
            }
            for id in &private.predecessors.replaced {
                // Under `create_before_destroy`, that instance's destroy is still to come.
                session.context.run.announced().replaced.insert(id.clone(), String::new());
                Note::of(id).forget();
            }
            if !is_destroy {
                let note = change.prior.is_null().then(|| Note::of(&private.instance));
                note.iter().for_each(|note| note.write(FINISHING));
                diagnostics
                    .extend(stop.run_until_cancelled(reconciler.finish(&owners, &declared)).await.unwrap_or_default());
                note.iter().for_each(Note::forget);
            }
            // Terraform holds a successful apply to its plan. The next refresh finds what was only warned of.
            after.retain(|name, _| !change.next.get("applied").get(name).is_null());
            after.extend(planned);
        } else if change.prior.is_null() && (was_written || !private.predecessors.replaced.is_empty()) {
            diagnostics.push(unrecorded(&private));
        }
        if self.resource.has_short_plans() && !is_destroy {
            private.content_hash = Some(content_hash(&desired));
        }
        private.remember(&before, &after);
        private.note_fingerprints(fleet, |_| false, &*session.context.clusters.fingerprints().await);
        let state = match (diagnostics.has_errors(), is_destroy) {
            (false, true) => Value::Null,
            (true, true) => with_entries(&change.prior, &after),
            // Terraform would taint it, and next uninstall it from the clusters that are well.
            (true, false) if change.prior.is_null() => Value::Null,
            (false, false) if change.prior.is_null() => self.with_id(with_entries(&change.next, &after), &private),
            (_, false) => with_entries(&change.next, &after),
        };
        Ok((Instance { state, private: private.encode() }, diagnostics))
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

fn unrecorded(private: &Private) -> Diagnostic {
    let detail = format!(
        "The resource is not in state, and the next apply takes over whatever this one wrote. If you change its \
         `name` or remove it first, delete those objects by hand: they bear the label `{}`.",
        Owner::instance_selector(&private.instance),
    );
    Diagnostic::warning("The first apply did not finish", detail)
}

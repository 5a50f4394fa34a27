//! Plan: its [`values`], and then its [`checks`], which consult the clusters only for diagnostics.

mod checks;
pub mod design;
pub mod edited;
mod members;
mod values;

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use self::design::DesignTurn;
use self::edited::FileHashes;
use self::values::Planned;
use super::managed::{ManagedResource, Operation, successor_key};
use super::note::Note;
use super::ownership::handover::BY_NOTE;
use super::ownership::joining;
use super::record::{HANDOVER, Private, entries, id_of};
use super::retirement;
use super::session::InCall;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::Fleet;
use crate::plugin::{Applied, Change, Instance, Value};
use crate::reconcile::Phase;
use crate::resources::{Computed, Rendering, Review, review};
use crate::schema::Input;
use crate::syntax::prose::listed;

impl ManagedResource {
    pub async fn plan(&self, session: Option<InCall<'_>>, change: &Change) -> Result<Applied, Diagnostics> {
        let recorded = Private::decode(&change.private)?.instance;
        // Terraform drops the warnings of a replacement's second half.
        let is_second_half = change.prior.is_null() && !recorded.is_empty();
        let turn = if is_second_half { None } else { session.map(DesignTurn::begin) };
        let (planned, mut diagnostics) = self.plan_alone(session, change).await?;
        if let Some(turn) = turn
            && !diagnostics.has_errors()
        {
            let id = id_of(&change.prior).map_or(recorded, str::to_owned);
            diagnostics.extend(
                turn.warnings(self.schema.name, id, !matches!(planned.state.get("applied"), Value::Unknown)).await,
            );
        }
        Ok((planned, diagnostics))
    }

    async fn plan_alone(&self, session: Option<InCall<'_>>, change: &Change) -> Result<Applied, Diagnostics> {
        // For a create, these are the bytes of the instance that it replaces, if any.
        let mut private = Private { successor: None, ..Private::decode(&change.private)? };
        let files_read = std::mem::take(&mut private.files_read);
        if !change.prior.is_null() {
            // If this plan is a replacement too, its second half writes the note again.
            Note::of(&private.instance).forget();
        }
        let mut diagnostics = Diagnostics::default();
        if let Some(session) = session {
            diagnostics.extend(session.drained.get_or_init(|| members::drained(&session)).await.clone());
        }
        if change.next.is_null() {
            diagnostics.extend(self.plan_destroy(session, change).await?);
            return Ok((Instance { state: Value::Null, private: private.encode() }, diagnostics));
        }
        let input = self.schema.check(&change.next)?;
        if private.moved {
            self.require_moved_object(change)?;
        }
        let mut computed = self.resource.computed(&input);
        if change.prior.is_null() {
            private.successor = Some(String::new());
            if !private.instance.is_empty() && !change.keeps_private {
                Note::of(&private.instance).write(&self.id_prefix(&change.next));
            }
        } else {
            computed.extend([self.id_attribute, HANDOVER].map(|name| (name, change.prior.get(name).as_str().into())));
        }
        let rendering = match session {
            Some(session) => self.render(session, change, (&input, &files_read), &mut diagnostics).await?,
            None => None,
        };
        computed.extend(rendering.iter().flat_map(|rendering| rendering.computed.clone()));
        let state = match session.zip(rendering) {
            Some((session, rendering)) if input.is_known() => {
                private.successor = private.successor.map(|_| successor_key(&rendering, &session.context.fleet));
                self.plan_known(session, change, (&input, &computed, &rendering), &mut diagnostics).await?
            }
            Some((session, rendering)) => {
                review::announce(&session.context, &rendering, false, true, &self.resource.unknown_kinds(&input));
                let label = self.label(change);
                session.note_unknown(None, format!("Some attributes of {label} are not known until apply."));
                diagnostics.extend((!change.prior.is_null()).then(|| unknown_until_apply(&label, &input)));
                Value::Map(self.fill(change, &computed))
            }
            None => Value::Map(self.fill(change, &computed)),
        };
        Ok((Instance { state, private: private.encode() }, diagnostics))
    }

    /// `None` if only the files are at fault. A destroy needs no file, but begins with an ordinary plan. `applied` is then
    /// left unknown, so that plan is not empty.
    async fn render(
        &self,
        session: InCall<'_>,
        change: &Change,
        (input, files_read): (&Input, &FileHashes),
        diagnostics: &mut Diagnostics,
    ) -> Result<Option<Rendering>, Diagnostics> {
        let may_blame_files = self.resource.has_own_files(input)
            || self.resource.reads_files() && has_same_clusters(change, &session.context.fleet);
        match self.resource.render(input, &session.context).await {
            Ok(rendering) if rendering.diagnostics.has_errors() => Err(rendering.diagnostics),
            Ok(rendering) => {
                edited::refusal(files_read, &edited::hashes(&rendering)).map_or(Ok(()), Err)?;
                diagnostics.extend(rendering.diagnostics.clone());
                Ok(Some(rendering))
            }
            Err(found) if may_blame_files && files_read.is_empty() && self.is_unchanged(change) => {
                session.note_unknown(None, format!("The files of {} could not be read.", self.label(change)));
                diagnostics.extend(found.into_iter().map(Diagnostic::into_forecast));
                Ok(None)
            }
            Err(found) => Err(found),
        }
    }

    async fn plan_known(
        &self,
        session: InCall<'_>,
        change: &Change,
        (input, computed, rendering): (&Input, &Computed, &Rendering),
        diagnostics: &mut Diagnostics,
    ) -> Result<Value, Diagnostics> {
        let context = &session.context;
        // The refresh has shown the warnings.
        let (private, _) = self.private_for(session, change).await?;
        let is_pending = |name: &str| context.cluster(name).is_none();
        let Planned { mut attributes, mut changed, outdated, unrefreshed, has_new_content } =
            self.values((change, &private), (computed, rendering), &context.fleet, is_pending);
        diagnostics.extend(unrefreshed.into_iter().map(may_be_skipped));
        review::announce(context, rendering, true, !changed.is_empty(), &[]);
        if !changed.is_empty() || session.refreshed.load(Ordering::Relaxed) {
            session.refuse_duplicates().await?;
            let swapped = members::swapped(&session, &private).await;
            if swapped.has_errors() {
                return Err(swapped);
            }
            diagnostics.extend(members::unidentified(&session).await);
        }

        let mut reconciler = self.reconciler(session, input, rendering, &private, Operation::Read);
        let mut compared = BTreeSet::from_iter(changed.iter().copied());
        let inheritance =
            self.inherit(&mut reconciler, (change, &private), rendering, |name| compared.contains(name)).await;
        diagnostics.extend(inheritance.warnings);
        let search = joining::search(&mut reconciler, &private.joined).await;
        diagnostics.extend(joining::left_behind(&reconciler, &private.joined, &search).await);
        if change.prior.is_null() {
            let may_need_note = inheritance.takes_from_replaced && !change.keeps_private && !reconciler.adopt;
            let handover = if may_need_note { Value::String(BY_NOTE.to_owned()) } else { Value::Null };
            attributes.insert(HANDOVER.to_owned(), handover);
        }
        // Only the plan made again at apply should need the note. If this is a first plan, as in an empty state in the
        // same folder, the second plan's id will differ from this one, and Terraform will not apply.
        if inheritance.rests_on_note {
            attributes.insert(self.id_attribute.to_owned(), Value::String(self.new_id(&change.next)));
        }

        // An apply compares every cluster. After a failed one, the refresh cannot tell drift from the failed change.
        if has_new_content {
            let holding = rendering.clusters.iter().filter(|(name, desired)| !desired.is_empty() && !is_pending(name));
            compared.extend(holding.map(|(name, _)| name.as_str()));
        }
        // Like drift, an edited file must not stop the ordinary plan with which a destroy begins.
        let is_repair = !has_new_content || self.resource.has_own_files(input) && self.is_unchanged(change);
        let before = entries(&change.prior);
        let refusals = retirement::refusals(&session, &retirement::leaving(&context.fleet, &before), Phase::Plan).await;
        if refusals.has_errors() && !is_repair {
            return Err(refusals);
        }
        diagnostics.extend(refusals.into_iter().map(Diagnostic::into_forecast));
        if reconciler.strategy.operator().is_some() {
            diagnostics.extend(retirement::held_back(&session, &before, &private.instance).await);
        }
        diagnostics.extend(checks::preflight(&session, &reconciler, &compared, &outdated, is_repair).await);
        diagnostics.extend(members::forgotten(&session, &before).await);
        // A review is of what the clusters are to hold.
        changed.retain(|name| !context.fleet.is_retiring(name));
        let prior = (!change.prior.is_null()).then(|| self.schema.check(&change.prior).ok()).flatten();
        let review = Review { prior: prior.as_ref(), input, rendering, changed, is_repair };
        diagnostics.extend(self.resource.review(&review, context).await);
        // A replacement's objects were reviewed in its first half, and Terraform drops the warnings of the second.
        if reconciler.owner.predecessors.replaced.is_empty() {
            diagnostics.extend(review::objects(&review, context, session.call).await);
        }
        Ok(Value::Map(attributes))
    }

    /// Refusing now, and not at apply, keeps Terraform from tearing down everything else first.
    async fn plan_destroy(&self, session: Option<InCall<'_>>, change: &Change) -> Result<Diagnostics, Diagnostics> {
        let Some(session) = session else { return Ok(Diagnostics::default()) };
        let ((private, _), nothing) = (self.private_for(session, change).await?, Rendering::default());
        if session.is_replaced(&private) {
            return Ok(Diagnostics::default());
        }
        let (input, before) = (self.schema.check(&change.prior).unwrap_or_default(), entries(&change.prior));
        let leaving = retirement::leaving(&session.context.fleet, &before);
        let refusals = retirement::refusals(&session, &leaving, Phase::Plan).await;
        if refusals.has_errors() {
            return Err(refusals);
        }
        let reconciler = self.reconciler(session, &input, &nothing, &private, Operation::Read);
        let compared = before.keys().map(String::as_str).collect();
        let found = checks::preflight(&session, &reconciler, &compared, &BTreeSet::new(), false).await;
        // The plan of a rename without `moved` has this destroy in it.
        let with_hint = |mut found: Diagnostic| {
            if found.is_error() {
                found.detail += "\n\nIf you have only renamed this resource, add a `moved` block instead.";
            }
            found
        };
        Ok(found.into_iter().map(with_hint).chain(members::forgotten(&session, &before).await).collect())
    }
}

/// Whether the state has an entry for every cluster that stays in the fleet, and for no other.
fn has_same_clusters(change: &Change, fleet: &Fleet) -> bool {
    let before = entries(&change.prior);
    before.len() == fleet.staying().count() && fleet.staying().all(|member| before.contains_key(&member.name))
}

fn unknown_until_apply(label: &str, input: &Input) -> Diagnostic {
    let detail = format!(
        "This is not known until apply: {}. The change is judged then, and `disruption` is enforced before its first \
         write. To see its effect in a plan, first apply what it depends on.",
        listed(input.unknown.iter().map(|path| format!("`{path}`")), 5),
    );
    Diagnostic::warning(format!("{label}: the effect on jobs is not known yet"), detail)
}

fn may_be_skipped(name: &str) -> Diagnostic {
    let detail = format!(
        "The connection to cluster {name:?} is not known until apply, and with `-refresh=false` Terraform may then \
         skip this resource. Plan without that flag, or apply once more afterwards."
    );
    Diagnostic::warning(format!("Cluster {name:?} may be skipped"), detail)
}

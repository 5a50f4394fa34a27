//! The id on a resource's objects, and the kinds that it has written: making the id, and finding both again.
//!
//! Terraform drops the private bytes when the provider is killed during an update, and withholds them from a tainted
//! resource's destroy. The attribute `id` survives both.

use std::collections::BTreeSet;

use super::leftovers::unsearched;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{FleetReconciler, Search};
use crate::plugin::{Change, Value};
use crate::provider::managed::{ManagedResource, Operation, kinds, whereabouts};
use crate::provider::record::{CONTENT_HASH, Private, entries, id_of};
use crate::provider::session::InCall;
use crate::reconcile::Owner;
use crate::reconcile::ownership::random_id;
use crate::syntax::digest;

/// The private bytes, and a warning for each cluster where the search for what they lack was cut short.
pub type Recalled = (Private, Diagnostics);

impl ManagedResource {
    /// The start of every id of this resource, whichever state or try it is from. Resources of one type share it, except
    /// that a bundle's `name` or an install's `operator` gives it a prefix of its own.
    pub fn id_prefix(&self, state: &Value) -> String {
        digest::of_json(&(self.schema.name, self.resource.key().and_then(|key| state.get(key).as_str())), 6)
    }

    pub fn new_id(&self, state: &Value) -> String {
        self.id_prefix(state) + &random_id()
    }

    /// A create starts with nothing, even as the new half of a replacement, which is handed the old half's bytes.
    pub async fn private_for(&self, session: InCall<'_>, change: &Change) -> Result<Recalled, Diagnostics> {
        if change.prior.is_null() {
            return Ok(Recalled::default());
        }
        self.recall(session, &change.prior, Private::decode(&change.private)?).await
    }

    /// Makes up for private bytes that were dropped. The id stays empty if neither state nor any object has it.
    pub async fn recall(
        &self,
        session: InCall<'_>,
        state: &Value,
        mut private: Private,
    ) -> Result<Recalled, Diagnostics> {
        let mut warnings = Diagnostics::default();
        if private.instance.is_empty() {
            let input = self.schema.check(state)?;
            let rendering = self.resource.render(&input, &session.context).await?;
            private.instance = match id_of(state) {
                Some(id) => id.to_owned(),
                None => {
                    let reconciler = self.reconciler(session, &input, &rendering, &private, Operation::Read);
                    id_on_objects(&reconciler, &self.id_prefix(state)).await?
                }
            };
            private.kinds.extend(kinds(&rendering));
            private.whereabouts.add(&whereabouts(&rendering));
            private.imported = state.get(CONTENT_HASH).is_null() && entries(state).is_empty();
            private.needs_search = true;
        }
        if private.needs_search && !private.instance.is_empty() {
            let search = Search::of(&session.context.clusters, session.context.fleet.name(), |_| true).await;
            private.kinds.extend(search.kinds_of(&BTreeSet::from([private.instance.clone()])));
            let is_all =
                session.context.fleet.members().iter().all(|member| session.context.cluster(&member.name).is_some());
            private.needs_search = !is_all || search.errors().next().is_some();
            warnings = unsearched(search.errors(), &Owner::instance_selector(&private.instance));
        }
        Ok((private, warnings))
    }
}

/// For state from a release that had no `id` attribute.
async fn id_on_objects(reconciler: &FleetReconciler<'_>, prefix: &str) -> Result<String, Diagnostic> {
    let observed = reconciler.observe(|_| true).await;
    match (observed.holders().into_iter().find(|id| id.starts_with(prefix)), observed.errors.first_key_value()) {
        (Some(id), _) => Ok(id),
        (None, None) => Ok(String::new()),
        (None, Some((name, error))) => {
            let detail = format!(
                "Terraform has dropped this resource's id, so it must be read from the resource's objects. Cluster {name:?} \
                 cannot be read: {error}\n\nTry again when it answers, or set `paused = true` on it."
            );
            Err(Diagnostic::error("The resource's objects cannot be identified", detail))
        }
    }
}

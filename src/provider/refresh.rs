//! Read: replaces each cluster's entry in `applied` with what is found there.

use std::sync::atomic::Ordering;

use super::managed::{ManagedResource, Operation, content_hash, hashes};
use super::ownership::leftovers;
use super::plan::edited;
use super::record::{Entries, Private, entries, with_entries};
use super::session::InCall;
use super::settings::{self, PROVIDER_SETTINGS};
use crate::diagnostic::Diagnostics;
use crate::fleet::ClusterStatus;
use crate::plugin::{Applied, Instance, Value};

impl ManagedResource {
    pub async fn refresh(&self, session: Option<InCall<'_>>, current: &Instance) -> Result<Applied, Diagnostics> {
        let mut private = Private { files_read: Default::default(), ..Private::decode(&current.private)? };
        let mut warnings = Diagnostics::default();
        // The plan recalls again and reports the failure. An error here would stop a destroy too.
        if let Some(session) = session
            && let Ok(recalled) = self.recall(session, &current.state, private.clone()).await
        {
            (private, warnings) = recalled;
        }
        let before = entries(&current.state);
        if private.imported && before.is_empty() {
            let live = match session {
                Some(session) if private.moved => self.import_moved(&session, &current.state).await,
                _ => None,
            };
            let state = live.map_or_else(|| current.state.clone(), |live| self.with_id(live, &private));
            return Ok((Instance { state, private: current.private.clone() }, Diagnostics::default()));
        }
        let mut state = current.state.clone();
        let mut after: Entries = match session {
            // With its old hash, the plan made again at apply would find nothing to do on a new, empty cluster.
            None => {
                let pending = |entry: &ClusterStatus| {
                    if *entry == ClusterStatus::Paused { ClusterStatus::Paused } else { ClusterStatus::Pending }
                };
                before.iter().map(|(name, entry)| (name.clone(), pending(entry))).collect()
            }
            Some(session) => match self.observe(session, &mut state, &mut private, &before).await {
                Ok((after, found)) => {
                    warnings.extend(found);
                    after
                }
                // The plan reports this, if the configuration still has the fault.
                Err(found) => {
                    let reason = found.iter().next().map(|first| first.summary.clone()).unwrap_or_default();
                    let unchecked = |(name, entry): (&String, &ClusterStatus)| {
                        let is_contacted = session.context.fleet.member(name).is_some_and(|member| !member.paused);
                        (
                            name.clone(),
                            if is_contacted { ClusterStatus::Unchecked(reason.clone()) } else { entry.clone() },
                        )
                    };
                    before.iter().map(unchecked).collect()
                }
            },
        };
        // Only an apply clears a failure, since a refresh cannot repeat every check.
        for (name, failed) in before.iter().filter(|(_, entry)| matches!(entry, ClusterStatus::Failed(_))) {
            after.entry(name.clone()).and_modify(|entry| *entry = failed.clone());
        }
        private.remember(&before, &after);
        Ok((
            Instance { state: self.with_id(with_entries(&state, &after), &private), private: private.encode() },
            warnings,
        ))
    }

    async fn observe(
        &self,
        session: InCall<'_>,
        state: &mut Value,
        private: &mut Private,
        before: &Entries,
    ) -> Result<(Entries, Diagnostics), Diagnostics> {
        let input = self.schema.check(state)?;
        let rendering = self.resource.render(&input, &session.context).await?;
        let mut reconciler = self.reconciler(session, &input, &rendering, private, Operation::Read);
        reconciler.reached = private.reached(before);
        let desired = hashes(&rendering, &reconciler.owner.fleet);
        // Settings that give other objects than the last apply's are left for the plan to show as a change.
        let has_same_content = private.content_hash(state) == Some(&content_hash(&desired));
        if has_same_content && let Value::Map(attributes) = state {
            attributes.insert(PROVIDER_SETTINGS.to_owned(), settings::of(reconciler.fleet, &rendering));
        }
        if !has_same_content {
            private.files_read = edited::hashes(&rendering);
        } else if private.whereabouts.is_empty() {
            private.whereabouts = reconciler.whereabouts.clone();
        }
        session.refreshed.store(true, Ordering::Relaxed);
        let mut observed = reconciler.observe(|_| true).await;
        let (unrecorded, mut warnings) = leftovers::unrecorded_kinds(&reconciler, &observed, before).await;
        private.needs_search |= !warnings.is_empty();
        if !unrecorded.is_empty() {
            private.kinds.extend(unrecorded);
            return Box::pin(self.observe(session, state, private, before)).await;
        }
        leftovers::flag_unfinished(&mut observed);
        warnings.extend(leftovers::report(&session, &observed, private));
        warnings.extend(observed.warnings);
        if session.refuse_duplicates().await.is_ok() {
            let is_new = |name: &str| desired.contains_key(name) && !before.contains_key(name);
            private.note_fingerprints(reconciler.fleet, is_new, &*session.context.clusters.fingerprints().await);
        }
        let mut after = before.clone();
        private.leaving.retain(|name| reconciler.fleet.is_retiring(name));
        for member in reconciler.fleet.members().iter().filter(|member| !member.paused) {
            let name = &member.name;
            let found = observed.statuses.remove(name).unwrap_or(ClusterStatus::Pending);
            if matches!(found, ClusterStatus::InSync(_)) {
                private.leaving.remove(name);
            }
            let last = before.get(name).or(private.leaving.contains(name).then_some(&ClusterStatus::Pending));
            match next_entry(last, found, desired.get(name)) {
                Some(entry) => after.insert(name.clone(), entry),
                None => after.remove(name),
            };
        }
        Ok((after, warnings))
    }
}

/// A cluster's next entry, from its last one, what was found, and the hash that the stored configuration wants.
fn next_entry(last: Option<&ClusterStatus>, found: ClusterStatus, desired: Option<&String>) -> Option<ClusterStatus> {
    match (last, found) {
        (_, ClusterStatus::InSync(_)) if desired.is_none() => None,
        // An apply that was killed may have left objects where none are desired.
        (None, found @ ClusterStatus::Drifted(_)) if desired.is_none() => Some(found),
        (None, _) => None,
        // It differs because a change has yet to reach it, which is not drift.
        (Some(ClusterStatus::InSync(held)), ClusterStatus::Drifted(_)) if Some(held) != desired => {
            Some(ClusterStatus::InSync(held.clone()))
        }
        (Some(_), found) => Some(found),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The promise: the plan is empty only where the entry equals the desired hash.
    #[test]
    fn an_entry_is_the_wanted_hash_only_when_the_cluster_was_seen_to_hold_it() {
        let texts = ["new", "old", "drifted: x", "unreachable: x", "failed: x", "unchecked: x", "pending", "paused"];
        for last in texts.map(ClusterStatus::from).iter().map(Some).chain([None]) {
            for found in ["drifted: y", "unreachable: y", "pending"] {
                let next = next_entry(last, found.into(), Some(&"new".to_owned()));
                assert_ne!(next, Some("new".into()), "{last:?}, then {found}");
            }
        }
        assert_eq!(
            next_entry(Some(&"unreachable: x".into()), "new".into(), Some(&"new".to_owned())),
            Some("new".into())
        );
    }
}

//! Read: replaces each cluster's entry in `applied` with what is found there.

use std::sync::atomic::Ordering;

use super::config::Session;
use super::record::{Entries, Private, entries, with_entries};
use super::served::{Served, hashes};
use crate::diagnostic::Diagnostics;
use crate::fleet::Entry;
use crate::plugin::Instance;

impl Served {
    pub async fn refresh(&self, session: Option<&Session>, current: &Instance) -> Result<Instance, Diagnostics> {
        let mut private = Private::decode(&current.private)?;
        if let Some(session) = session {
            // If the state cannot be rendered, the look below says so.
            private = self.recall(session, &current.state, &current.private).await.unwrap_or(private);
        }
        let before = entries(&current.state);
        if private.imported && before.is_empty() {
            return Ok(current.clone());
        }
        let mut after: Entries = match session {
            // With its old hash, the plan made again at apply would find nothing to do on a new, empty cluster.
            None => {
                let pending = |entry: &Entry| if *entry == Entry::Paused { Entry::Paused } else { Entry::Pending };
                before.iter().map(|(name, entry)| (name.clone(), pending(entry))).collect()
            }
            Some(session) => match self.look(session, current, &private, &before).await {
                Ok(after) => after,
                // The plan reports this, if the configuration still has the fault.
                Err(found) => {
                    let reason = found.iter().next().map(|first| first.summary.clone()).unwrap_or_default();
                    let unchecked = |(name, entry): (&String, &Entry)| {
                        let is_contacted = session.context.roster.member(name).is_some_and(|member| !member.paused);
                        (name.clone(), if is_contacted { Entry::Unchecked(reason.clone()) } else { entry.clone() })
                    };
                    before.iter().map(unchecked).collect()
                }
            },
        };
        // Only an apply clears a failure, since a refresh cannot repeat every check.
        for (name, failed) in before.iter().filter(|(_, entry)| matches!(entry, Entry::Failed(_))) {
            after.entry(name.clone()).and_modify(|entry| *entry = failed.clone());
        }
        private.remember(&before, &after);
        Ok(Instance { state: with_entries(&current.state, &after), private: private.encode() })
    }

    async fn look(
        &self,
        session: &Session,
        current: &Instance,
        private: &Private,
        before: &Entries,
    ) -> Result<Entries, Diagnostics> {
        let input = self.schema.check(&current.state)?;
        let rendering = self.resource.render(&input, &session.context).await?;
        let job = self.job(session, &input, &rendering, private, "read");
        let wanted = hashes(&rendering, &job.owner.fleet);
        session.refreshed.store(true, Ordering::Relaxed);
        let mut found = job.refresh().await;
        let mut after = before.clone();
        for member in job.roster.members().iter().filter(|member| !member.paused) {
            let name = &member.name;
            let found = found.remove(name.as_str()).unwrap_or(Entry::Pending);
            match reconcile(before.get(name), found, wanted.get(name)) {
                Some(entry) => after.insert(name.clone(), entry),
                None => after.remove(name),
            };
        }
        Ok(after)
    }
}

/// A cluster's next entry, from its last one, what was found, and the hash that the stored configuration wants.
fn reconcile(last: Option<&Entry>, found: Entry, wanted: Option<&String>) -> Option<Entry> {
    match (last, found) {
        (_, Entry::Holds(_)) if wanted.is_none() => None,
        // An apply that was killed may have left objects where none are wanted.
        (None, found @ Entry::Drifted(_)) if wanted.is_none() => Some(found),
        (None, _) => None,
        // It differs because a change has yet to reach it, which is not drift.
        (Some(Entry::Holds(held)), Entry::Drifted(_)) if Some(held) != wanted => Some(Entry::Holds(held.clone())),
        (Some(_), found) => Some(found),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The promise: the plan is empty only where the entry equals the wanted hash.
    #[test]
    fn an_entry_is_the_wanted_hash_only_when_the_cluster_was_seen_to_hold_it() {
        let texts = ["new", "old", "drifted: x", "unreachable: x", "failed: x", "unchecked: x", "pending", "paused"];
        for last in texts.map(Entry::from).iter().map(Some).chain([None]) {
            for found in ["drifted: y", "unreachable: y", "pending"] {
                let next = reconcile(last, found.into(), Some(&"new".to_owned()));
                assert_ne!(next, Some("new".into()), "{last:?}, then {found}");
            }
        }
        assert_eq!(
            reconcile(Some(&"unreachable: x".into()), "new".into(), Some(&"new".to_owned())),
            Some("new".into())
        );
    }
}

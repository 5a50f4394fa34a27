//! Finds a fleet's objects whatever their kinds, for when state cannot say which kinds were written.
//!
//! It costs one list for each kind that the cluster serves, so an ordinary plan never does it.

use std::sync::Arc;

use crate::cluster::{Cluster, Detail, Error, FIELD_MANAGER, Kind, Live, ObjectId, Query, View, Whereabouts};
use crate::concurrency::at_most;
use crate::kinds::{self, Deletion};
use crate::reconcile::ownership::Owner;

/// The most lists in flight to one cluster.
const LISTS_AT_ONCE: usize = 16;

/// What a search of one cluster found, and the first error that kept it from being complete.
#[derive(Default)]
pub struct SearchResult {
    pub objects: Vec<Arc<Live>>,
    pub error: Option<Error>,
}

/// All resources of a run share the answers. That is enough, since what is sought was left by earlier runs.
pub async fn fleet_objects(cluster: &Cluster, fleet: &str, whereabouts: &Whereabouts) -> SearchResult {
    let kinds = match cluster.writable_kinds().await {
        Ok(kinds) => kinds,
        Err(error) => return SearchResult { error: Some(error), ..SearchResult::default() },
    };
    let lists = kinds.into_iter().filter(may_need_pruning).map(|kind| async move {
        let query = Query::new(kind, Detail::Metadata).labelled(Owner::fleet_selector(fleet));
        cluster.list_permitted(&query, whereabouts, View::Shared).await
    });
    let mut found = SearchResult::default();
    for listing in at_most(LISTS_AT_ONCE, lists).await {
        match listing {
            Ok(listing) => {
                // A controller may copy our labels onto what it makes, as onto a Service's Endpoints.
                let written =
                    listing.iter().filter(|live| live.applied_by(FIELD_MANAGER).is_some() && !live.is_terminating());
                found.objects.extend(written.cloned());
            }
            // The provider lists a kind before it writes one, so it has written none of a kind that it may not list.
            Err(Error::Forbidden { .. } | Error::NotServed(_)) => {}
            Err(error) => _ = found.error.get_or_insert(error),
        }
    }
    found
}

/// Jobs and Namespaces are never pruned. Like events, jobs can also be too many to list lightly.
fn may_need_pruning(kind: &Kind) -> bool {
    let id = ObjectId::new(kind, None, "");
    kinds::of(&id).deletion != Deletion::Never && !id.is_namespace() && kind.name != "Event"
}

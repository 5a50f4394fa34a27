//! Refuses topology-aware flavors.
//!
//! Kueue admits no pod that would get one beside the plain flavor of CPU and memory. Nor could a guarantee be true
//! there, since free accelerators in the wrong racks do not start a job.

use super::organisation::Organisation;
use crate::concurrency::each;
use crate::diagnostic::{Diagnostic, Diagnostics, Path};
use crate::kueue::objects::Reference;
use crate::resources::attributes::on_clusters;
use crate::resources::{Context, Review, review};
use crate::syntax::json::Lookup;

pub async fn refusals(organisation: &Organisation, planned: &Review<'_>, context: &Context) -> Diagnostics {
    let pools = organisation.pools.iter().enumerate();
    let pools =
        pools.map(|(index, pool)| (Path::root("pools").index(index).attribute("flavor"), &pool.flavor, Some(pool)));
    let of_hosts = organisation.cpu_flavor.iter().map(|flavor| (Path::root("cpu_flavor"), flavor, None));
    let mut found = Diagnostics::default();
    for (at, flavor, pool) in pools.chain(of_hosts).collect::<Vec<_>>() {
        let (reference, mut looks) = (&Reference::new("ResourceFlavor", flavor), Vec::new());
        for worker in context.fleet.workers().map(|worker| worker.name.as_str()) {
            if planned.rendering.clusters.contains_key(worker) && pool.is_none_or(|it| it.capacity_on(worker).is_some())
            {
                // A plan that changes nothing must cost no request, and no state of a cluster may stop a repair.
                let may_read = planned.changed.contains(&worker) && !planned.is_repair;
                looks.push(async move {
                    let spec = review::spec(context, worker, reference, may_read).await?;
                    (!spec.text(&["topologyName"]).is_empty()).then_some(worker)
                });
            }
        }
        let workers: Vec<_> = each(looks).await.into_iter().flatten().collect();
        if !workers.is_empty() {
            let detail = format!(
                "`{at}`, {}: the flavor {flavor:?} has a topology, so Kueue would admit no team's job to it. Name a flavor \
                 without `topology_name`, or share these nodes with `kueue_cluster_queue` resources.",
                on_clusters(&workers)
            );
            found.push(Diagnostic::error("Teams cannot use a topology-aware flavor", detail).at(at));
        }
    }
    found
}

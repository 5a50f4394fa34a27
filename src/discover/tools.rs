//! Points out the tools that manage the objects now, and what to do about each before the apply. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::inventory::Inventory;
use crate::cluster::Live;
use crate::marks::FLEET;
use crate::reconcile::ownership::HelmRelease;
use crate::resources::attributes::on_clusters;
use crate::resources::imported::is_argos;
use crate::syntax::prose::listed;

const ARGO: &str = "It would undo the apply, or prune them once they leave Git. First turn off the Application's \
    automated sync. Then apply, and remove them from Git, or delete the Application with `argocd app delete --cascade=false`.";
const KUSTOMIZATION: &str = "It would undo the apply, or prune them once they leave Git. First run `flux suspend \
    kustomization`, and set its `prune: false`. Then apply, remove them from Git, and resume it.";
const HELM_CONTROLLER: &str = "It would install the chart again, and deleting it uninstalls the CRDs with every queue. \
    First run `flux suspend helmrelease`. Then apply, and delete the HelmRelease while it is suspended.";
const HELM: &str = "The apply deletes Helm's record of it. If a `helm_release` installed it, that must be `moved` \
    or `removed` first, since its destroy would delete every queue.";
const TERRAFORM: &str =
    "The apply takes them from that fleet's state. Stop using that state afterwards, and do not destroy it.";

/// The tool, and the advice.
fn manager(live: &Live) -> Option<(String, &'static str)> {
    let flux = |group: &str| {
        let part = |key: &str| live.label(&format!("{group}.toolkit.fluxcd.io/{key}"));
        Some(format!("{}/{}", part("namespace").unwrap_or_default(), part("name")?))
    };
    if is_argos(&live.json()) {
        let tracked = live.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
        let application = tracked.or(live.label("app.kubernetes.io/instance"));
        return Some((application.map_or("Argo CD".to_owned(), |name| format!("Argo CD's Application {name}")), ARGO));
    }
    let by_flux = flux("helm").map(|name| (format!("Flux's HelmRelease {name}"), HELM_CONTROLLER));
    by_flux
        .or_else(|| Some((format!("Flux's Kustomization {}", flux("kustomize")?), KUSTOMIZATION)))
        .or_else(|| Some((format!("This provider's fleet {}", live.label(FLEET)?), TERRAFORM)))
        .or_else(|| HelmRelease::of(live).map(|one| (format!("Helm's release {}/{}", one.namespace, one.name), HELM)))
}

pub fn remarks(inventory: &Inventory) -> Vec<String> {
    let mut managed = BTreeMap::<_, (BTreeSet<_>, BTreeSet<&str>)>::new();
    for (cluster, holdings) in inventory {
        // A controller that an operator keeps is not taken over.
        let controllers = holdings.controllers.iter().filter(|live| live.metadata.owner_references.is_empty());
        for live in controllers.chain(holdings.objects.values()) {
            if let Some(tool) = manager(live) {
                let (ids, clusters) = managed.entry(tool).or_default();
                ids.insert(&live.id);
                clusters.insert(cluster);
            }
        }
    }
    let remarks = managed.into_iter().map(|((tool, advice), (ids, clusters))| {
        format!("{tool} manages {} {}. {advice}", listed(ids, 3), on_clusters(&Vec::from_iter(clusters)))
    });
    remarks.collect()
}

//! What a plan checks of the CRDs that an install brings, and of those that its settings need.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::{Detail, Kind, Query, View};
use crate::concurrency::each;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::release::Operator;
use crate::resources::attributes::on_clusters;
use crate::resources::review::{is_crd_planned, unchecked};
use crate::resources::{Context, Review};
use crate::syntax::prose::listed;
use crate::syntax::{digest, names};

/// The groups whose kinds `monitoring` and `cert_manager` make, and who installs their CRDs.
const OF_OTHERS: [(&str, &str); 3] = [
    ("cert-manager.io", "cert-manager"),
    ("monitoring.coreos.com", "the Prometheus Operator"),
    ("monitoring.googleapis.com", "Google's managed Prometheus"),
];

/// An error if an install that was planned earlier has one of this one's CRDs. Each would undo the other's.
pub fn claimed_twice(operator: &Operator, review: &Review<'_>, context: &Context) -> Option<Diagnostic> {
    let variants = review.rendering.variants();
    let objects = variants.iter().flat_map(|(desired, _)| &desired.objects).map(|object| object.id());
    let crds: BTreeSet<_> = objects.filter(|id| id.is_crd()).map(|id| &id.name).collect();
    // Terraform plans a resource twice to replace it, so equal attributes count as one resource.
    let own = (operator.to_string(), digest::of_json(&review.input.json, 32));
    let (mut shared, mut rival) = (Vec::new(), None);
    let claims = &mut context.run.announced().claimed_crds;
    for crd in crds {
        let claim = claims.entry(crd.clone()).or_insert_with(|| own.clone());
        if *claim != own {
            shared.push(crd);
            rival = Some(claim.0.clone());
        }
    }
    let detail = format!(
        "The installs of {operator} and of {} both have {}. Remove one install, or take those CRDs out of one with a \
         patch that has `$patch: delete`.",
        rival?,
        listed(shared, 5),
    );
    Some(Diagnostic::error("Two installs claim one CRD", detail))
}

/// Warns of each kind of another project that a changing cluster gets an object of, and has no CRD for.
pub async fn absent(review: &Review<'_>, context: &Context) -> Diagnostics {
    let looks = review.changed.iter().filter_map(|name| {
        let kinds = review.rendering.clusters.get(*name)?.objects.iter().map(|object| object.id());
        let needed = kinds.filter_map(|id| {
            let (group, owner) = OF_OTHERS.into_iter().find(|(group, _)| *group == id.group)?;
            let plural = names::plural(&id.kind);
            Some((format!("{plural}.{group}"), owner)).filter(|(crd, _)| !is_crd_planned(context, name, crd))
        });
        let (needed, cluster): (BTreeSet<_>, _) = (needed.collect(), context.cluster(name)?);
        (!needed.is_empty()).then_some(async move {
            (*name, needed, cluster.list(&Query::new(Kind::crd(), Detail::Metadata), View::Shared).await)
        })
    });
    let (mut lacking, mut found) = (BTreeMap::<_, Vec<_>>::new(), Diagnostics::default());
    for (name, needed, present) in each(looks.collect::<Vec<_>>()).await {
        match present {
            Ok(present) => {
                let missing = needed.into_iter().filter(|(crd, _)| present.iter().all(|live| live.id.name != *crd));
                missing.for_each(|need| lacking.entry(need).or_default().push(name));
            }
            Err(error) => found.extend(unchecked(name, "the CRDs that the install needs are there", &error, true)),
        }
    }
    found.extend(lacking.into_iter().map(|((crd, owner), names)| {
        let detail = format!(
            "The CRD {crd} is not installed {}, so the apply will fail there. Install {owner} first, or move the setting \
             into the overrides of the clusters that have it.",
            on_clusters(&names)
        );
        Diagnostic::warning(format!("Missing CRD {crd}"), detail)
    }));
    found
}

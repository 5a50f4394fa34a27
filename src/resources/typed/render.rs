//! What a typed resource wants on every cluster. Each variant is built and checked once.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value as Json;

use super::draft::Draft;
use super::{OnCluster, Typed};
use crate::cluster::Object;
use crate::diagnostic::Diagnostic;
use crate::fleet::{Desired, Fleet, Member, Role};
use crate::resources::Rendering;
use crate::resources::kept::{self, FromLive};

impl<T: Typed> Draft<'_, T> {
    pub fn render(&self, fleet: &Fleet) -> Result<Rendering, Diagnostic> {
        let mut rendering = Rendering::default();
        let targets = self.common.placement.targets(fleet, &mut rendering.diagnostics);
        let workers: Vec<_> = targets.iter().copied().filter(|member| member.role == Role::Worker).collect();
        let has_retiring_worker = self.common.placement.workers.iter().flatten().any(|name| fleet.is_retiring(name));
        let mut variants = BTreeMap::<_, Vec<&Member>>::new();
        for member in targets {
            variants.entry(self.typed.variant(member)).or_default().push(member);
        }

        let validated = self.refusals(&OnCluster::default());
        let knows_targets = self.input.knows(&["workers"]) && self.input.knows(&["on_manager"]);
        let mut refusals = BTreeMap::<_, Vec<&str>>::new();
        let mut distinct = BTreeMap::new();
        for members in variants.values() {
            let site = OnCluster { member: members.first().copied(), workers: &workers, has_retiring_worker };
            let names = || members.iter().map(|member| member.name.as_str());
            for refusal in self.refusals(&site).into_iter().filter(|new| knows_targets && !validated.contains(new)) {
                refusals.entry(refusal).or_default().extend(names());
            }
            let wanted = self.wanted(self.build(&site, self.patch()?)?, fleet)?;
            let hashes: Vec<_> = wanted.objects.iter().map(|object| object.hash().to_owned()).collect();
            let shared = distinct.entry(hashes).or_insert_with(|| Arc::new(wanted));
            rendering.clusters.extend(names().map(|name| (name.to_owned(), Arc::clone(shared))));
        }
        rendering.diagnostics.extend(refusals.into_iter().map(|(refusal, clusters)| refusal.report(&clusters)));
        self.typed.assess(self.input, fleet, &mut rendering);
        Ok(rendering)
    }

    fn wanted(&self, built: Vec<Json>, fleet: &Fleet) -> Result<Desired, Diagnostic> {
        let objects: Result<Vec<_>, _> = built.into_iter().map(|json| Object::new(json).map(Arc::new)).collect();
        let objects =
            objects.map_err(|cause| Diagnostic::error(format!("Invalid {}", T::KIND), format!("{cause}.")))?;
        let namespaces = self.common.namespace.iter().filter(|_| self.common.create_namespace).cloned().collect();
        let mut wanted = Desired { namespaces, ..Desired::new(objects) };
        kept::defer(&mut wanted, |position| {
            Arc::new(FromLive { fleet: fleet.name().to_owned(), is_companion: position > 0 })
        });
        Ok(wanted)
    }
}

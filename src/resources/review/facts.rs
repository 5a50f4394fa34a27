//! What each cluster will hold: the objects planned so far in this run, laid over those read from it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use serde_json::Value as Json;

use crate::cluster::{Error, Listing, Object};
use crate::kueue::lifecycle::GROUP;
use crate::kueue::objects::Reference;
use crate::resources::Rendering;

const CRD: &str = "CustomResourceDefinition";

/// A request that a check needs the answer to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Read {
    /// All objects of one of Kueue's kinds.
    Objects(String),
    Crd(String),
}

pub enum Answer {
    Specs(BTreeMap<Reference, Json>),
    Crd(Option<Arc<Json>>),
    /// The cluster is paused, or its connection is not known yet.
    NotContacted,
    Failed(Error),
}

impl Answer {
    pub fn objects(listing: &Listing) -> Self {
        let staying = listing.iter().filter(|live| !live.is_terminating());
        Self::Specs(staying.map(|live| (Reference::to(&live.id), live.json()["spec"].clone())).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Existence<T> {
    Present(T),
    Absent,
    /// It depends on a value that is not known until apply, or on a cluster that has not been read.
    Unknown,
}

impl<T> Existence<T> {
    pub fn known(self) -> Option<T> {
        match self {
            Self::Present(value) => Some(value),
            _ => None,
        }
    }
}

struct Planned {
    object: Arc<Object>,
    clusters: Arc<BTreeSet<String>>,
    /// False while some attribute of its resource is unknown.
    is_known: bool,
    is_changed: bool,
    /// A CRD with its schemas, once a check has needed them.
    whole: OnceLock<Json>,
}

#[derive(Default)]
pub struct Facts {
    /// Resources for different clusters may share a name.
    planned: BTreeMap<Reference, Vec<Planned>>,
    unknown_kinds: BTreeSet<&'static str>,
    resources: usize,
    answers: BTreeMap<String, BTreeMap<Read, Answer>>,
    /// Each distinct CRD among the answers.
    crds: Vec<Arc<Json>>,
    /// The reads that the checks have consulted, by cluster, answered or not.
    asked: RefCell<BTreeSet<(String, Read)>>,
}

impl Facts {
    pub fn plan(&mut self, rendering: &Rendering, is_known: bool, is_changed: bool, unknown_kinds: &[&'static str]) {
        self.resources += 1;
        self.unknown_kinds.extend(unknown_kinds);
        for (desired, clusters) in rendering.variants() {
            let clusters = Arc::new(clusters.into_iter().map(str::to_owned).collect());
            for object in desired.objects.iter().filter(|object| object.id().group == GROUP || object.id().is_crd()) {
                let (object, clusters) = (Arc::clone(object), Arc::clone(&clusters));
                let same_name = self.planned.entry(Reference::to(object.id())).or_default();
                same_name.push(Planned { object, clusters, is_known, is_changed, whole: OnceLock::new() });
            }
        }
    }

    pub fn resources_planned(&self) -> usize {
        self.resources
    }

    pub fn take_asked(&self) -> BTreeSet<(String, Read)> {
        self.asked.take()
    }

    pub fn answer(&self, cluster: &str, read: &Read) -> Option<&Answer> {
        self.answers.get(cluster)?.get(read)
    }

    pub fn record(&mut self, cluster: &str, read: &Read, mut answer: Answer) {
        // A CRD is large, and most clusters have the same.
        if let Answer::Crd(Some(crd)) = &mut answer {
            let mut known = self.crds.iter().filter(|known| known["spec"]["versions"] == crd["spec"]["versions"]);
            match known.next() {
                Some(known) => *crd = Arc::clone(known),
                None => self.crds.push(Arc::clone(crd)),
            }
        }
        self.answers.entry(cluster.to_owned()).or_default().insert(read.clone(), answer);
    }

    /// The spec that an object will have. It reads the cluster only for an object that is not planned.
    pub fn spec(&self, cluster: &str, reference: &Reference) -> Existence<&Json> {
        match self.planned_spec(cluster, reference) {
            Existence::Absent => match self.live_spec(cluster, reference) {
                Existence::Absent if self.unknown_kinds.contains(reference.kind.as_str()) => Existence::Unknown,
                live => live,
            },
            planned => planned,
        }
    }

    pub fn planned_spec(&self, cluster: &str, reference: &Reference) -> Existence<&Json> {
        match self.planned_on(cluster, reference) {
            Some(planned) if planned.is_known => Existence::Present(&planned.object.manifest()["spec"]),
            Some(_) => Existence::Unknown,
            None => Existence::Absent,
        }
    }

    pub fn live_spec(&self, cluster: &str, reference: &Reference) -> Existence<&Json> {
        match self.live(cluster, &reference.kind) {
            Some(specs) => specs.get(reference).map_or(Existence::Absent, Existence::Present),
            None => Existence::Unknown,
        }
    }

    /// Whether the object is not planned for a cluster that this run does not contact.
    pub fn is_unseen(&self, cluster: &str, reference: &Reference) -> bool {
        self.planned_on(cluster, reference).is_none()
            && !self.unknown_kinds.contains(reference.kind.as_str())
            && matches!(self.ask(cluster, Read::Objects(reference.kind.clone())), Some(Answer::NotContacted))
    }

    /// The names that a reference could have had instead.
    pub fn names_beside(&self, cluster: &str, reference: &Reference) -> BTreeSet<&str> {
        let live = self.live(cluster, &reference.kind).into_iter().flat_map(BTreeMap::keys);
        let all = live.chain(self.planned_references(cluster, &reference.kind));
        all.filter(|other| other.namespace == reference.namespace).map(|other| other.name.as_str()).collect()
    }

    pub fn has_planned_crd(&self, cluster: &str, name: &str) -> bool {
        self.planned_on(cluster, &Reference::new(CRD, name)).is_some()
    }

    /// A CRD that this run changes on the cluster, without its schemas.
    pub fn changed_crd(&self, cluster: &str, name: &str) -> Option<&Json> {
        let planned = self.planned_on(cluster, &Reference::new(CRD, name)).filter(|planned| planned.is_changed)?;
        Some(planned.object.manifest())
    }

    /// The objects of one of Kueue's kinds that resources planned so far declare for the cluster.
    pub fn planned_objects(&self, cluster: &str, kind: &str) -> impl Iterator<Item = &Object> {
        let references = self.planned_references(cluster, kind).into_iter();
        references.filter_map(move |reference| Some(&*self.planned_on(cluster, reference)?.object))
    }

    pub fn crd(&self, cluster: &str, name: &str) -> Existence<&Json> {
        if let Some(planned) = self.planned_on(cluster, &Reference::new(CRD, name)) {
            return Existence::Present(planned.whole.get_or_init(|| planned.object.to_json()));
        }
        match self.ask(cluster, Read::Crd(name.to_owned())) {
            _ if self.unknown_kinds.contains(CRD) => Existence::Unknown,
            Some(Answer::Crd(Some(crd))) => Existence::Present(crd),
            Some(Answer::Crd(None) | Answer::NotContacted) => Existence::Absent,
            _ => Existence::Unknown,
        }
    }

    fn planned_on(&self, cluster: &str, reference: &Reference) -> Option<&Planned> {
        self.planned.get(reference)?.iter().find(|planned| planned.clusters.contains(cluster))
    }

    fn planned_references(&self, cluster: &str, kind: &str) -> Vec<&Reference> {
        let of_kind =
            self.planned.range(Reference::new(kind, "")..).map(|(key, _)| key).take_while(|key| key.kind == kind);
        of_kind.filter(|reference| self.planned_on(cluster, reference).is_some()).collect()
    }

    fn live(&self, cluster: &str, kind: &str) -> Option<&BTreeMap<Reference, Json>> {
        match self.ask(cluster, Read::Objects(kind.to_owned()))? {
            Answer::Specs(specs) => Some(specs),
            _ => None,
        }
    }

    fn ask(&self, cluster: &str, read: Read) -> Option<&Answer> {
        let answer = self.answer(cluster, &read);
        self.asked.borrow_mut().insert((cluster.to_owned(), read));
        answer
    }
}

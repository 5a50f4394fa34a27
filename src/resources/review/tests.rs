use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::facts::{Answer, Facts, Read};
use super::finding::{Findings, Subject};
use super::{fields, references};
use crate::cluster::{Error, Live, Object};
use crate::fleet::Desired;
use crate::resources::Rendering;

const FLEET: &[&str] = &["m", "w"];

fn object(kind: &str, name: &str, spec: Json) -> Json {
    json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn v1beta1(mut object: Json) -> Json {
    object["apiVersion"] = "kueue.x-k8s.io/v1beta1".into();
    object
}

fn queue_on(flavor: &str) -> Json {
    let flavor = json!({"name": flavor, "resources": [{"name": "cpu", "nominalQuota": 1}]});
    object("ClusterQueue", "q", json!({"resourceGroups": [{"coveredResources": ["cpu"], "flavors": [flavor]}]}))
}

fn rendering(clusters: &[&str], objects: &[Json]) -> Rendering {
    let desired = Arc::new(Desired::new(objects.iter().map(|json| Arc::new(Object::new(json.clone()).unwrap()))));
    let clusters: BTreeMap<_, _> = clusters.iter().map(|name| ((*name).to_owned(), Arc::clone(&desired))).collect();
    Rendering { clusters, ..Rendering::default() }
}

/// One run of Terraform on a manager `m` and a worker `w`.
#[derive(Default)]
struct Plan {
    facts: Facts,
    /// What both clusters hold.
    live: Vec<Json>,
    answer: Option<fn() -> Answer>,
    reads: usize,
}

impl Plan {
    fn over(live: &[Json]) -> Self {
        Self { live: live.to_vec(), ..Self::default() }
    }

    fn with(mut self, clusters: &[&str], objects: &[Json]) -> Self {
        self.facts.plan(&rendering(clusters, objects), true, false, &[]);
        self
    }

    fn create(mut self, object: &Json) -> String {
        self.review(FLEET, FLEET, object)
    }

    fn review(&mut self, clusters: &[&str], changed: &[&str], object: &Json) -> String {
        let rendering = rendering(clusters, std::slice::from_ref(object));
        self.facts.plan(&rendering, true, !changed.is_empty(), &[]);
        let subject = Subject {
            clusters: rendering.clusters,
            changed: changed.iter().map(|name| (*name).to_owned()).collect(),
            ..Subject::default()
        };
        loop {
            let mut found = Findings::default();
            references::check(&subject, &self.facts, &mut found);
            fields::check(&subject, &self.facts, &mut found);
            let asked = self.facts.take_asked();
            let Some((cluster, read)) = asked.iter().find(|(cluster, read)| self.facts.answer(cluster, read).is_none())
            else {
                found.add_failed_reads(&subject, &asked, &self.facts);
                return found.report(None).to_string();
            };
            let of_kind = |kind: &str| self.live.iter().filter(|live| live["kind"] == kind).collect::<Vec<_>>();
            let answer = self.answer.map(|answer| answer()).unwrap_or_else(|| match read {
                Read::Objects(kind) => {
                    Answer::objects(&of_kind(kind).into_iter().map(|json| Arc::new(Live::fake(json))).collect())
                }
                Read::Crd(_) => Answer::Crd(of_kind("CustomResourceDefinition").pop().cloned().map(Arc::new)),
            });
            self.facts.record(cluster, read, answer);
            self.reads += 1;
        }
    }
}

#[track_caller]
fn says(report: String, words: &str) {
    assert!(report.contains(words), "{report}");
}

#[test]
fn every_kind_of_reference_must_be_planned_or_live() {
    let parameters = json!({"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": "x"});
    let job = |label: &str| json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "q", "labels": {label: "x"}}, "spec": {}});
    for (kind, namer) in [
        ("ResourceFlavor", queue_on("x")),
        ("ResourceFlavor", object("Cohort", "q", queue_on("x")["spec"].take())),
        (
            "AdmissionCheck",
            object("ClusterQueue", "q", json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "x"}]}})),
        ),
        ("AdmissionCheck", v1beta1(object("ClusterQueue", "q", json!({"admissionChecks": ["x"]})))),
        ("ClusterQueue", object("LocalQueue", "q", json!({"clusterQueue": "x"}))),
        ("Topology", object("ResourceFlavor", "q", json!({"topologyName": "x"}))),
        ("ProvisioningRequestConfig", object("AdmissionCheck", "q", json!({"parameters": parameters}))),
        ("MultiKueueCluster", object("MultiKueueConfig", "q", json!({"clusters": ["x"]}))),
        ("LocalQueue", job("kueue.x-k8s.io/queue-name")),
        ("WorkloadPriorityClass", job("kueue.x-k8s.io/priority-class")),
    ] {
        let named = [object(kind, "x", json!({}))];
        says(Plan::default().create(&namer), "x is missing (q)");
        says(Plan::default().with(&["m"], &named).create(&namer), "q, on cluster w: ");
        assert_eq!(Plan::over(&named).create(&namer), "", "{kind}");

        let mut plan = Plan::default().with(FLEET, &named);
        assert_eq!((plan.review(FLEET, FLEET, &namer), plan.reads), (String::new(), 0), "{kind}");
        let mut unchanged = Plan::default();
        assert_eq!((unchanged.review(FLEET, &[], &namer), unchanged.reads), (String::new(), 0), "{kind}");
        let mut unknown = Plan::default();
        unknown.facts.plan(&Rendering::default(), false, true, &[kind]);
        assert_eq!(unknown.create(&namer), "", "{kind}");
    }
}

#[test]
fn a_cluster_that_cannot_be_read_is_not_taken_to_lack_or_to_have_an_object() {
    let flavor = [object("ResourceFlavor", "default", json!({}))];
    let answering = |answer| Plan { answer: Some(answer), ..Plan::default() }.with(FLEET, &flavor);
    let forbidden =
        || Answer::Failed(Error::Forbidden { verb: "list", kind: "ResourceFlavor".into(), message: "no".into() });
    let report = answering(forbidden).create(&queue_on("other"));
    assert!(report.contains("A check could not run on \"w\"") && !report.contains("missing"), "{report}");
    assert_eq!(answering(|| Answer::NotContacted).create(&queue_on("other")), "");
    says(answering(|| Answer::NotContacted).create(&queue_on("defualt")), "Did you mean \"default\"?");
}

#[test]
fn the_crd_decides_about_a_field_or_a_value_that_the_provider_does_not_know() {
    let crd = |spec: Json| {
        let version =
            json!({"name": "v1beta2", "schema": {"openAPIV3Schema": {"properties": {"spec": {"properties": spec}}}}});
        [json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
               "metadata": {"name": "clusterqueues.kueue.x-k8s.io"}, "spec": {"versions": [version]}})]
    };
    let today = crd(json!({"queueingStrategy": {"enum": ["StrictFIFO"]}}));
    let newer = crd(json!({"queueingStrategy": {"enum": ["LIFO"]}, "cohortNames": {}, "colour": {}}));
    for (spec, is_likely_mistake) in
        [(json!({"queueingStrategy": "LIFO"}), true), (json!({"cohortNames": []}), true), (json!({"colour": 1}), false)]
    {
        let queue = object("ClusterQueue", "q", spec);
        says(Plan::over(&today).create(&queue), "Kueue's CRD there does not have it either");
        says(Plan::over(&newer).with(FLEET, &today).create(&queue), "Invalid ClusterQueue");
        assert_eq!(Plan::over(&newer).create(&queue), "");
        assert_eq!(Plan::over(&today).with(FLEET, &newer).create(&queue), "");
        assert_eq!(Plan::default().create(&queue).contains("Invalid ClusterQueue"), is_likely_mistake, "{queue}");
    }

    let checks = json!({"admissionChecks": [{"name": "k", "onFlavors": ["foreign"]}]});
    let (queue, check) = (
        object("ClusterQueue", "q", json!({"admissionChecksStrategy": checks})),
        object("AdmissionCheck", "k", json!({})),
    );
    let strict = crd(json!({"concurrentAdmissionPolicy": {}}));
    says(
        Plan::over(std::slice::from_ref(&check)).with(FLEET, &strict).create(&queue),
        "not one of this queue's flavors",
    );
    assert_eq!(Plan::over(&[check.clone(), queue.clone()]).with(FLEET, &strict).create(&queue), "");
    assert_eq!(Plan::over(&[check]).with(FLEET, &today).create(&queue), "");
}

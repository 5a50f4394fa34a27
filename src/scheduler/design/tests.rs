use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::*;
use crate::cluster::{Kind, ObjectId};
use crate::kueue::accelerators::{GPU_RESOURCE, TPU_RESOURCE};
use crate::kueue::lifecycle::{self, MULTIKUEUE_CONTROLLER};
use crate::marks::AUTOSCALED;
use crate::release::Version;
use crate::scheduler::settings::KueueSettings;
use crate::scheduler::setup::Edit;
use crate::syntax::json::Lookup;
use crate::syntax::yaml;

/// A fleet in the short form that `cases.yaml` describes.
struct Drawn(BTreeMap<String, (Setup, Nodes, Devices)>);

fn patched(base: &Json, patch: &Json) -> Json {
    let mut all = base.clone();
    json_patch::merge(&mut all, patch);
    all
}

fn resource_group(text: &str) -> Json {
    let quota = |text: &str| {
        let (name, figures) = text.split_once('=').unwrap();
        let name = BTreeMap::from([("gpu", GPU_RESOURCE), ("tpu", TPU_RESOURCE)]).get(name).copied().unwrap_or(name);
        let figures = ["nominalQuota", "borrowingLimit", "lendingLimit"].into_iter().zip(figures.split('/'));
        figures.filter(|(_, figure)| *figure != "-").chain([("name", name)]).collect::<Json>()
    };
    let flavor = |text: &str| {
        let mut words = text.split_whitespace();
        json!({"name": words.next(), "resources": words.map(quota).collect::<Json>()})
    };
    let flavors: Vec<_> = text.split('|').map(flavor).collect();
    let covered: Json = flavors[0].items(&["resources"]).map(|quota| quota["name"].clone()).collect();
    json!({"coveredResources": covered, "flavors": flavors})
}

fn add_object(setup: &mut Setup, title: &str, mut spec: Json) {
    let Some((kind, id)) = title.split_once(' ') else { return };
    let (namespace, name) = id.split_once('/').map_or((None, id), |(namespace, name)| (Some(namespace), name));
    let annotations = json!({AUTOSCALED: (spec["autoscaled"] == true).to_string()});
    let metadata = json!({"name": name, "labels": spec, "annotations": annotations});
    spec["resourceGroups"] = spec.texts(&["groups"]).map(resource_group).collect();
    spec["clusterQueue"] = spec["clusterQueue"].as_str().unwrap_or(name).into();
    spec["namespaceSelector"] = match spec["namespaceSelector"].take() {
        Json::Null => json!({}),
        Json::String(_) => Json::Null,
        selector => selector,
    };
    let kind = if kind == "Namespace" { Kind::namespace() } else { lifecycle::kind(kind) };
    let object = json!({"metadata": metadata, "spec": spec});
    setup.set(&Edit::of(&ObjectId::new(&kind, namespace, name), Some(&object)).unwrap());
}

fn draw(design: &Json, workers: &[&String]) -> (Setup, Nodes, Devices) {
    let (mut setup, mut nodes) = (Setup::default(), Nodes::default());
    design.entries(&[]).for_each(|(title, spec)| add_object(&mut setup, title, spec.clone()));
    for flavor in setup.queues.values().flat_map(|queue| queue.flavors()) {
        setup.flavors.entry(flavor.to_owned()).or_default();
    }
    let check = json!({"controllerName": MULTIKUEUE_CONTROLLER, "parameters": {"name": "all"}});
    add_object(&mut setup, "AdmissionCheck mk", check);
    add_object(&mut setup, "MultiKueueConfig all", json!({"clusters": workers}));
    workers.iter().for_each(|name| add_object(&mut setup, &format!("MultiKueueCluster {name}"), json!({})));
    setup.kueue = design.get("config").map(|config| {
        let config = patched(&json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2"}), config);
        Arc::new(KueueSettings::read(Some(Version::new(0, 19, 2)), "kueue-system", &config))
    });
    for node in design.items(&["nodes"]) {
        let labels: BTreeMap<_, _> = node.entries(&[]).filter(|(_, value)| value.is_string()).collect();
        let taints = Vec::from_iter(node.get("taint").map(|key| json!({"key": key, "effect": "NoSchedule"})));
        let node = json!({
            "metadata": {"name": node.text(&["name"]), "labels": labels},
            "spec": {"taints": taints, "unschedulable": node["cordoned"] == true},
            "status": {"allocatable": {GPU_RESOURCE: node["gpu"], "cpu": node["cpu"]}},
        });
        nodes.add(serde_json::from_value(node).unwrap());
    }
    let slice = |node: &Json| {
        let (name, devices) = (node.text(&["name"]), vec![json!({}); node["dra"].as_u64()? as usize]);
        Some(json!({"spec": {"nodeName": name, "pool": {"name": name}, "devices": devices}}))
    };
    let slices: Vec<_> = design.items(&["nodes"]).filter_map(slice).collect();
    (setup, nodes, Devices::of(&[json!({"metadata": {"name": "gpu.nvidia.com"}})], &slices))
}

impl Drawn {
    fn new(design: &Json) -> Self {
        let clusters = design.get("clusters").cloned().unwrap_or(json!({"w": {}}));
        let workers: Vec<_> = clusters.entries(&[]).map(|(name, _)| name).filter(|name| *name != "m").collect();
        let read = clusters.entries(&[]).filter(|(_, own)| own["unread"] != true);
        Self(read.map(|(name, own)| (name.clone(), draw(&patched(design, own), &workers))).collect())
    }

    fn design(&self) -> FleetDesign<'_> {
        let designs = self.0.iter().map(|(name, (setup, nodes, devices))| {
            (name.as_str(), ClusterDesign { setup, hardware: Some(Hardware { nodes, devices: Some(devices) }) })
        });
        designs.collect()
    }

    fn flaws(&self) -> Vec<Flaw> {
        flaws(&self.design(), Some("m"))
    }

    fn since(&self, before: &Self) -> Vec<Flaw> {
        brought_about(&before.design(), &self.design(), Some("m"))
    }
}

fn titles(flaws: &[Flaw]) -> Vec<String> {
    flaws.iter().map(|flaw| format!("{:?} {}", flaw.kind, flaw.subject.name)).collect()
}

#[test]
fn each_flaw_is_found_once_and_each_cure_ends_it() {
    let cases = yaml::parse_one(include_str!("cases.yaml"), yaml::Limits::USER).unwrap().value;
    let mut wrong = Vec::new();
    for case in cases.items(&[]) {
        let mut expect = |what: String, found: &[Flaw], expected: &[&str]| {
            if titles(found) != expected {
                wrong.push(format!(
                    "{}, {what}: {:#?}",
                    case["name"],
                    Vec::from_iter(found.iter().map(Flaw::to_string))
                ));
            }
        };
        let (flawed, standing) = (Drawn::new(&case["design"]), Vec::from_iter(case.texts(&["flaws"])));
        let brought: Vec<_> = case.texts(&["flaws"]).chain(case.texts(&["falls"])).collect();
        expect("standing".to_owned(), &flawed.flaws(), &standing);
        expect("with no change".to_owned(), &flawed.since(&Drawn::new(&case["design"])), &[]);
        let mut words = String::new();
        for cure in case.items(&["cures"]) {
            let cured = Drawn::new(&patched(&case["design"], cure));
            expect(format!("after {cure}"), &cured.flaws(), &[]);
            let found = flawed.since(&cured);
            expect(format!("on undoing {cure}"), &found, &brought);
            words.extend(found.iter().map(Flaw::to_string));
        }
        if words.is_empty() || !words.contains(case.text(&["says"])) {
            wrong.push(format!("{} says: {words}", case["name"]));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_standing_flaw_is_told_again_only_if_it_grows() {
    let sharing = |a: u32, b: u32| {
        let queue = |gpus| json!({"cohortName": "ml", "groups": [format!("f gpu={gpus}/2")]});
        Drawn::new(&json!({"nodes": [{"gpu": 16}], "ClusterQueue a": queue(a), "ClusterQueue b": queue(b)}))
    };
    let before = sharing(16, 8);
    for (a, b, expected, needs_nodes) in
        [(12, 12, None, false), (12, 8, None, false), (16, 9, Some("AboveNodes f"), true)]
    {
        let after = sharing(a, b);
        assert_eq!(titles(&after.since(&before)), expected.as_slice(), "{a} and {b}");
        assert_eq!(asks_more_of_nodes(&before.0["w"].0, &after.0["w"].0), needs_nodes, "{a} and {b}");
    }
}

#[test]
fn finds_the_layouts_that_go_wrong_and_no_others() {
    use FlawKind::{ConflictingLabels, MixedTopology, PinsCpuPods, TwoTopologies};
    let tpu = json!({"cloud.google.com/gke-tpu-accelerator": "tpu-v6e-slice"});
    let taints = json!([{"key": "google.com/tpu", "value": "present", "effect": "NoSchedule"}]);
    let flavors = json!({
        "ResourceFlavor cpu-pool": {"nodeLabels": {"cloud.google.com/gke-nodepool": "cpu"}},
        "ResourceFlavor cpu-spot": {"nodeLabels": {"spot": "true"}},
        "ResourceFlavor cpu-tas": {"nodeLabels": {"spot": "true"}, "topologyName": "t"},
        "ResourceFlavor tpu": {"nodeLabels": tpu},
        "ResourceFlavor tpu-pool": {"nodeLabels": {"cloud.google.com/gke-nodepool": "tpu"}},
        "ResourceFlavor tpu-tainted": {"nodeLabels": tpu, "nodeTaints": taints},
        "ResourceFlavor tpu-tolerant": {"nodeLabels": tpu, "nodeTaints": taints, "tolerations": [{"operator": "Exists"}]},
        "ResourceFlavor tpu-tas": {"nodeLabels": tpu, "nodeTaints": taints, "topologyName": "t"},
    });
    // Each group is its resources, a colon, and its flavors. A CPU flavor has no chips.
    let group = |text: &&str| {
        let (resources, flavors) = text.split_once(": ").unwrap();
        let flavor = |name: &str| {
            let quota = |resource| format!(" {resource}={}", u8::from(resource == "cpu" || !name.starts_with("cpu")));
            name.to_owned() + &resources.split(' ').map(quota).collect::<String>()
        };
        flavors.split(' ').map(flavor).collect::<Vec<_>>().join("|")
    };
    for (groups, expected) in [
        (&["cpu tpu: tpu cpu"][..], Some(PinsCpuPods)),
        (&["cpu tpu: cpu tpu"], Some(PinsCpuPods)),
        (&["cpu tpu: tpu unknown"], Some(PinsCpuPods)),
        (&["cpu tpu: tpu-pool"], Some(PinsCpuPods)),
        (&["cpu tpu: tpu-tolerant cpu"], Some(PinsCpuPods)),
        (&["cpu tpu: tpu-tainted tpu cpu"], Some(PinsCpuPods)),
        (&["tpu: tpu-tas", "cpu: cpu"], Some(MixedTopology)),
        (&["cpu tpu: tpu-tas cpu"], Some(MixedTopology)),
        (&["tpu: tpu-tas", "cpu: cpu-tas"], Some(TwoTopologies)),
        (&["tpu: tpu-pool", "cpu: cpu-pool"], Some(ConflictingLabels)),
        (&["cpu: cpu-pool", "tpu: tpu"], Some(ConflictingLabels)),
        (&["cpu tpu: cpu tpu-tainted"], None),
        (&["cpu tpu: tpu-tainted cpu"], None),
        (&["tpu: tpu", "cpu: cpu"], None),
        (&["tpu: tpu", "cpu: cpu-spot"], None),
        (&["tpu: tpu"], None),
        (&["cpu tpu: tpu-tas cpu-tas"], None),
        (&["cpu tpu: tpu-tas tpu-tainted"], None),
        (&["cpu tpu: unknown cpu"], None),
    ] {
        let queue = json!({"ClusterQueue q": {"groups": groups.iter().map(group).collect::<Json>()}});
        let (mut setup, ..) = draw(&patched(&flavors, &queue), &[]);
        setup.flavors.remove("unknown");
        let found: Vec<_> = layouts::check(&setup).iter().map(|flaw| flaw.kind).collect();
        assert_eq!(found, expected.as_slice(), "{groups:?}");
    }
}

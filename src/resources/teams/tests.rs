//! Organisations from JSON, in which `"?"` stands for an unknown value.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::steps::{self, Rewrite};
use super::strategy::InSteps;
use super::{Teams, holds, render};
use crate::cluster::Live;
use crate::fleet::Objects;
use crate::kueue::objects::{self, Written};
use crate::marks::TEAMS;
use crate::plugin::Value;
use crate::reconcile::{ChangeSet, ObjectDiff, Options, Owner};
use crate::resources::typed::testing::fleet;
use crate::resources::{Rendering, Resource};
use crate::scheduler::amount::{Amount, FlavorResource, ONE};
use crate::scheduler::figures;
use crate::scheduler::queues::Share;
use crate::scheduler::setup::{Edit, Setup};
use crate::syntax::json::Lookup;

const GPU: &str = "nvidia.com/gpu";
const FLEET: [&str; 3] = ["m", "east", "west"];
const FLAVORS: [&str; 2] = ["h100", "spot"];

fn pool(flavor: &str, resource: &str) -> Json {
    json!({"flavor": flavor, "resource": resource, "capacity": 16})
}

/// An organisation, with a merge patch.
fn acme(patch: Json) -> Json {
    let mut config = json!({
        "name": "acme",
        "multikueue": "dispatch",
        "pools": [pool("h100", GPU), pool("spot", GPU)],
        "departments": {"research": {"weight": 2}},
        "teams": {"nlp": {"department": "research", "guaranteed": {"h100": 8}}, "web": {}},
    });
    json_patch::merge(&mut config, &patch);
    config
}

fn with_nlp(patch: Json) -> Json {
    acme(json!({"teams": {"nlp": patch}}))
}

fn rendered(config: &Json, members: &[&str]) -> Rendering {
    let input = Teams.schema().check(&Value::fake(config)).unwrap();
    assert_eq!(Teams.validate(&input).to_string(), "", "{config}");
    render::fleet(&input.parse().unwrap(), &fleet(members)).unwrap()
}

/// All that a plan would say, each after its attribute.
fn diagnosed(config: &Json) -> Vec<String> {
    let found = match Teams.schema().check(&Value::fake(config)) {
        Err(found) => found,
        Ok(input) => match Teams.validate(&input) {
            found if found.is_empty() && input.is_known() => rendered(config, &FLEET).diagnostics,
            found => found,
        },
    };
    found.iter().map(|found| format!("{} | {}", found.path.clone().unwrap(), found.detail)).collect()
}

fn manifests<'a>(rendering: &'a Rendering, cluster: &str) -> Vec<&'a Json> {
    rendering.clusters[cluster].objects.iter().map(|object| object.manifest()).collect()
}

fn object<'a>(rendering: &'a Rendering, cluster: &str, id: &str) -> &'a Json {
    let found = rendering.clusters[cluster].objects.iter().find(|object| object.id().to_string() == id);
    found.map_or(&Json::Null, |object| object.manifest())
}

#[test]
fn each_mistake_is_one_diagnostic_at_its_attribute() {
    let pools = |second: Json| acme(json!({"pools": [pool("h100", GPU), second]}));
    let on_east = json!({"flavor": "h100", "resource": GPU, "cluster_capacity": {"east": 8}});
    let on_west = json!({"nlp": {"cluster_guaranteed": {"west": {"h100": 1}}}});
    for (config, at, words) in [
        (acme(json!({"pools": [], "teams": {"nlp": null}})), "pools", "nothing to divide"),
        (pools(pool("h100", GPU)), "pools[1].flavor", "an earlier pool"),
        (pools(pool("acme-cpu", GPU)), "pools[1].flavor", "`cpu_flavor`"),
        (pools(pool("x", "cpu")), "pools[1].resource", "stand in the way"),
        (pools(pool("x", "nvidia.com/gpus")), "pools[1].resource", "Did you mean"),
        (pools(json!({"flavor": "x", "resource": GPU})), "pools[1]", "has no size"),
        (pools(json!({"flavor": "x", "resource": GPU, "capacity": 1, "workers": []})), "pools[1]", "on no worker"),
        (
            pools(json!({"flavor": "x", "resource": GPU, "capacity": 1, "workers": ["m", "east"]})),
            "pools[1].workers",
            "the manager",
        ),
        (acme(json!({"pools": [pool("h100", GPU)], "other_resources": [GPU]})), "pools[0].resource", "no limit"),
        (acme(json!({"departments": {"acme": {}}})), r#"departments["acme"]"#, "all teams"),
        (acme(json!({"frameworks": ["batch/jobs"]})), "frameworks", r#"Did you mean "batch/job"?"#),
        (acme(json!({"teams": {"a.b": {}}})), r#"teams["a.b"]"#, "a.b"),
        (
            acme(json!({"teams": {"web": {"guaranteed": {"h100": 9}}}})),
            "pools[0]",
            "come to 17 (nlp 8, web 9), and the pool has 16",
        ),
        (with_nlp(json!({"cluster_guaranteed": {"east": {"h100": 17}}})), "pools[0]", "on cluster east"),
        (with_nlp(json!({"cluster_guaranteed": {"est": {}}})), r#"teams["nlp"].cluster_guaranteed["est"]"#, "east"),
        (
            acme(json!({"pools": [on_east], "teams": on_west})),
            r#"teams["nlp"].cluster_guaranteed["west"]["h100"]"#,
            "no such pool",
        ),
        (with_nlp(json!({"guaranteed": {"h10": 1}})), r#"teams["nlp"].guaranteed["h10"]"#, r#"Did you mean "h100"?"#),
        (with_nlp(json!({"guaranteed": {"h100": 0.5}})), r#"teams["nlp"].guaranteed["h100"]"#, "whole number"),
        (with_nlp(json!({"maximum": {"h100": 7}})), r#"teams["nlp"].maximum["h100"]"#, "guarantee of 8"),
        (
            with_nlp(json!({"cluster_maximum": {"west": {"h100": 7}}})),
            r#"teams["nlp"].cluster_maximum["west"]["h100"]"#,
            "on cluster west",
        ),
        (with_nlp(json!({"maximum": {"h100": 9}, "borrow": false})), r#"teams["nlp"].borrow"#, "Remove one"),
        (with_nlp(json!({"department": "reserch"})), r#"teams["nlp"].department"#, r#"Did you mean "research"?"#),
        (with_nlp(json!({"namespaces": ["web"]})), r#"teams["web"]"#, "the other's queue"),
        (with_nlp(json!({"namespaces": []})), r#"teams["nlp"].namespaces"#, "needs a namespace"),
        (with_nlp(json!({"namespace_labels": {"a b": "c"}})), r#"teams["nlp"].namespace_labels["a b"]"#, "a b"),
        (with_nlp(json!({"groups": [""]})), r#"teams["nlp"].groups"#, "empty"),
        (with_nlp(json!({"spec_patch": "spec: {}"})), r#"teams["nlp"].spec_patch"#, "inside the spec"),
        (with_nlp(json!({"spec_patch": "stopPolicy: 3"})), r#"teams["nlp"].spec_patch"#, "stopPolicy"),
    ] {
        let found = diagnosed(&config);
        let is_right = |only: &String| only.starts_with(&format!("{at} | ")) && only.contains(words);
        assert!(matches!(&found[..], [only] if is_right(only)), "{at}: {found:#?}");
    }
}

#[test]
fn what_is_unknown_or_merely_unusual_is_no_mistake() {
    for config in [
        acme(json!({"pools": "?"})),
        acme(json!({"name": "?", "departments": "?"})),
        acme(json!({"pools": [pool("?", "?"), pool("?", GPU)]})),
        acme(json!({"pools": [{"flavor": "h100", "resource": GPU, "cluster_capacity": "?"}]})),
        acme(json!({"teams": {"a.b": {"namespaces": "?"}, "web": "?"}})),
        acme(json!({"teams": {"a.b": {"namespaces": ["ab"]}}})),
        acme(json!({"pools": [pool("h100", "cpu")]})),
        with_nlp(json!({"guaranteed": {"h100": 99}, "cluster_guaranteed": {"east": {"h100": 1}, "west": {"h100": 2}}})),
    ] {
        assert_eq!(diagnosed(&config), [""; 0], "{config}");
    }
}

#[test]
fn the_manager_only_dispatches_whatever_a_team_patches() {
    let patch = "admissionChecksStrategy: {admissionChecks: [{name: provision}]}";
    let rendering =
        rendered(&with_nlp(json!({"spec_patch": patch, "maximum": {"h100": 9}})), &["m", "east", "west drain"]);
    let [manager, east, west] = FLEET.map(|cluster| &object(&rendering, cluster, "ClusterQueue nlp")["spec"]);
    let check = |spec: &Json| spec["admissionChecksStrategy"]["admissionChecks"].clone();
    assert_eq!([check(manager), check(east)], [json!([{"name": "dispatch"}]), json!([{"name": "provision"}])]);
    assert_eq!([manager, east, west].map(|spec| spec.text(&["stopPolicy"])), ["", "", "Hold"]);
    assert!(manager["preemption"].is_null());
    let quota = json!([{"name": GPU, "nominalQuota": "1E", "lendingLimit": "0"}]);
    assert_eq!(manager["resourceGroups"][0]["flavors"][0]["resources"], quota);
}

#[test]
fn members_submit_only_where_jobs_are_submitted() {
    let submits = |rendering: &Rendering, cluster: &str| {
        let mut rules = object(rendering, cluster, "ClusterRole kueue-teams:acme").items(&["rules"]);
        rules.any(|rule| rule.texts(&["verbs"]).any(|verb| verb == "create"))
    };
    let mut config = with_nlp(json!({"users": ["ann"]}));
    let dispatched = rendered(&config, &FLEET);
    assert_eq!(FLEET.map(|cluster| submits(&dispatched, cluster)), [true, false, false]);
    assert!(object(&dispatched, "m", "RoleBinding web/kueue-teams:acme").is_null());
    config["multikueue"] = Json::Null;
    let direct = rendered(&config, &FLEET);
    assert!(submits(&direct, "east") && !direct.clusters.contains_key("m"));
    assert_eq!(direct.variants().len(), 1, "workers that are alike share their objects");
}

#[test]
fn a_retiring_worker_gets_nothing_and_may_still_be_named() {
    let spot = json!({"flavor": "spot", "resource": GPU, "capacity": 4, "workers": ["east", "west"]});
    let mut config = with_nlp(json!({"cluster_guaranteed": {"west": {"spot": 4}}}));
    config["pools"][1] = spot;
    let rendering = rendered(&config, &["m", "east", "west retire"]);
    assert_eq!(rendering.diagnostics.to_string(), "");
    assert_eq!(Vec::from_iter(rendering.clusters.keys()), ["east", "m"]);

    config["pools"][1]["workers"] = json!(["west"]);
    let rendering = rendered(&config, &["m", "east", "west retire"]);
    assert!(rendering.diagnostics.to_string().contains("`pools[1]` is on no worker"));
    assert!(!object(&rendering, "m", "ClusterQueue nlp").to_string().contains("spot"));
}

#[test]
fn a_hold_is_warned_of_only_while_it_keeps_another_team_from_its_guarantee() {
    // Of 16, `nlp` is guaranteed 8 and `web` 2.
    for (policy, used, east, missing) in [
        ("Hold", 8, "east", None),
        ("Hold", 9, "east", Some("1 nvidia.com/gpu of other teams' guarantees are borrowed by web.")),
        ("HoldAndDrain", 16, "east", None),
        ("Hold", 16, "east drain", None),
    ] {
        let web = json!({"guaranteed": {"h100": 2}, "stop_policy": policy});
        let rendering = rendered(&acme(json!({"teams": {"web": web}})), &["m", east]);
        let busy =
            json!({"status": {"flavorsReservation": [{"name": "h100", "resources": [{"name": GPU, "total": used}]}]}});
        let all = [("Cohort acme", Json::Null), ("ClusterQueue nlp", Json::Null), ("ClusterQueue web", busy)];
        let found = holds::warnings(&all.map(|(id, live)| (live, object(&rendering, "east", id))));
        assert_eq!(found.len(), usize::from(missing.is_some()), "{policy} {used}: {found:?}");
        assert!(found.iter().zip(missing).all(|(it, words)| it.detail.starts_with(words)), "{found:?}");
    }
}

#[test]
fn a_team_gets_an_existing_namespace_unasked_only_if_its_organisation_has_had_it() {
    let rendering = rendered(&with_nlp(json!({"namespace_labels": {"tier": "a"}})), &FLEET);
    let strategy = InSteps { objects: Objects::default(), unasked_namespaces: ["nlp".to_owned()].into() };
    let (owner, options) = (Owner::default(), Options::default());
    for (labels, is_refused) in [(json!({}), true), (json!({TEAMS: "other"}), true), (json!({TEAMS: "acme"}), false)] {
        let metadata = json!({"name": "nlp", "labels": labels});
        let namespace = Arc::new(Live::fake(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})));
        let diffs = rendering.clusters["east"].objects.iter().map(|object| {
            let exists = object.id().is_namespace() && object.id().name == "nlp";
            ObjectDiff::new(object.clone(), exists.then(|| namespace.clone()), &owner, &options)
        });
        let changes = ChangeSet::new(diffs.collect(), Vec::new(), Vec::new(), &options);
        assert_eq!(strategy.others_namespaces("east", &changes).has_errors(), is_refused, "{labels}");
    }
}

/// Every figure is given for each worker, and `spot` may be on `east` alone.
fn random_organisation(rng: &mut Rng) -> Json {
    let mut config = acme(json!({"teams": {"nlp": null, "web": null}, "departments": {"sales": {}}}));
    let has_spot_on_west = rng.bool();
    let names: Vec<_> = ["a", "b", "c", "d", "e"].into_iter().filter(|_| rng.u8(..4) > 0).collect();
    for name in &names {
        let department = rng.choice([None, Some("research"), Some("sales")]).unwrap();
        config["teams"][name] = json!({"department": department, "borrow": rng.u8(..4) > 0, "lend": rng.u8(..4) > 0});
    }
    for (index, flavor) in FLAVORS.into_iter().enumerate() {
        config["pools"][index]["capacity"] = Json::Null;
        for worker in &FLEET[1..if flavor == "h100" || has_spot_on_west { 3 } else { 2 }] {
            let mut capacity = rng.u64(..4);
            for name in &names {
                let (team, guaranteed) = (&mut config["teams"][name], rng.u64(..4));
                team["cluster_guaranteed"][worker][flavor] = guaranteed.into();
                if team["borrow"] == true && rng.bool() {
                    team["cluster_maximum"][worker][flavor] = (guaranteed + rng.u64(..4)).into();
                }
                capacity += guaranteed;
            }
            config["pools"][index]["cluster_capacity"][worker] = capacity.into();
        }
    }
    config
}

#[test]
fn every_team_has_its_guarantee_and_its_maximum_by_the_model_of_kueue() {
    for seed in 0..60 {
        let config = random_organisation(&mut Rng::with_seed(seed));
        let rendering = rendered(&config, &FLEET);
        assert_eq!(rendering.diagnostics.to_string(), "", "seed {seed}");
        for manifest in FLEET.iter().flat_map(|cluster| manifests(&rendering, cluster)) {
            let is_kueues = manifest["apiVersion"] == objects::API_VERSION;
            assert!(!is_kueues || objects::check(manifest, Written::AsYaml).is_empty(), "{manifest}");
        }
        for worker in &FLEET[1..] {
            let mut setup = Setup::default();
            FLAVORS.iter().for_each(|name| setup.set(&Edit::Flavor((*name).to_owned(), Some(Default::default()))));
            let all = rendering.clusters[*worker].objects.iter();
            all.filter_map(|object| Edit::of(object.id(), Some(object.manifest()))).for_each(|edit| setup.set(&edit));
            let figures = figures::of_cluster(&setup);
            for pool in config.items(&["pools"]) {
                let flavor = pool.text(&["flavor"]);
                let figure = |team: &Json, attribute: &str| team[attribute][worker][flavor].as_i64();
                let guarantee = |team: &Json| figure(team, "cluster_guaranteed").unwrap_or_default();
                for (name, team) in config.entries(&["teams"]) {
                    let others = config.entries(&["teams"]).filter(|(other, it)| *other != name && it["lend"] == false);
                    let withheld: i64 = others.map(|(_, other)| guarantee(other)).sum();
                    let limit =
                        if team["borrow"] == true { figure(team, "cluster_maximum") } else { Some(guarantee(team)) };
                    let expected = pool["cluster_capacity"][worker].as_i64().map(|capacity| {
                        [guarantee(team), (capacity - withheld).min(limit.unwrap_or(capacity))]
                            .map(|n| Amount::from(n) * ONE)
                    });
                    let found = figures[name.as_str()].get(&FlavorResource::new(flavor, GPU));
                    assert_eq!(
                        found.map(|it| [it.guaranteed, it.maximum]),
                        expected,
                        "seed {seed}: {name} on {worker}"
                    );
                }
            }
        }
    }
}

#[test]
fn no_order_of_writes_within_a_step_gives_a_pool_out_twice_or_lets_a_gaining_queue_preempt_early() {
    let mut stepped = 0;
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let [before, after] = [(); 2].map(|()| rendered(&random_organisation(rng), &FLEET));
        let leaving = json!({"kind": "ClusterQueue", "spec": {"stopPolicy": "Hold"}});
        let mut rewrites = Vec::new();
        let queues = ["a", "b", "c", "d", "e"].map(|name| format!("ClusterQueue {name}"));
        for id in queues.iter().map(String::as_str).chain(["Cohort acme"]) {
            let (live, desired) = (object(&before, "east", id).clone(), object(&after, "east", id));
            rewrites.push(Rewrite { live, desired: if desired.is_null() { &leaving } else { desired } });
        }
        let pools = FLAVORS.map(|flavor| FlavorResource::new(flavor, GPU));
        let quotas = |object: &Json| pools.each_ref().map(|of| Share::read(object).nominal(of));
        let totals = |all: &[Json]| [0, 1].map(|pool| all.iter().map(|it| quotas(it)[pool]).sum::<Amount>());
        let mut now: Vec<_> = rewrites.iter().map(|it| it.live.clone()).collect();
        let (first, last) = (totals(&now), totals(&rewrites.iter().map(|it| it.desired.clone()).collect::<Vec<_>>()));

        let steps = steps::ahead_of(&rewrites).unwrap_or_default();
        stepped += usize::from(!steps.gains.is_empty());
        let desired = rewrites.iter().map(|it| it.desired["spec"].clone()).enumerate().collect();
        let restored = rewrites.iter().map(|it| it.live["spec"].clone()).enumerate().collect();
        for mut step in [steps.named, steps.cuts, steps.gains, desired, steps.retreat, restored] {
            rng.shuffle(&mut step);
            for (position, spec) in step {
                let (written, old) = (json!({"spec": spec}), quotas(&rewrites[position].live));
                let gains = [0, 1].iter().any(|pool| quotas(&written)[*pool] > old[*pool]);
                let preempts = written["spec"]["preemption"]["reclaimWithinCohort"] == "Any";
                now[position] = written;
                for (pool, total) in totals(&now).into_iter().enumerate() {
                    assert!(total <= first[pool].max(last[pool]), "seed {seed}");
                    assert!(!(gains && preempts) || total >= last[pool], "seed {seed}");
                }
            }
        }
    }
    assert!(stepped > 50, "{stepped}");
}

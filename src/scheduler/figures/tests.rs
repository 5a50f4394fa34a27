use serde_json::{Value as Json, json};

use super::*;
use crate::kueue::objects::Reference;
use crate::release::Version;
use crate::scheduler::amount::ONE;
use crate::scheduler::queues::Share;
use crate::scheduler::settings::KueueSettings;

const GPU: &str = "nvidia.com/gpu";

/// A design has one queue or cohort between semicolons: its name, in capitals for a cohort, then its settings.
fn setup_of(design: &str, config: &Json) -> Setup {
    let kueue = KueueSettings::read(Some(Version::new(0, 19, 2)), "kueue-system", config);
    let mut setup = Setup { kueue: Some(kueue.into()), ..Setup::default() };
    setup.flavors.insert("f".into(), Default::default());
    for entry in design.split(';') {
        let mut words = entry.split_whitespace();
        let name = words.next().unwrap();
        let words: BTreeMap<_, _> = words.map(|word| word.split_once('=').unwrap()).collect();
        let word = |key: &str| words.get(key).copied();
        let gpus = json!({"name": GPU, "nominalQuota": word("gpu").unwrap_or("0"),
            "lendingLimit": word("lend"), "borrowingLimit": word("borrow")});
        let cpus = word("cpu").map(|cpus| json!({"name": "cpu", "nominalQuota": cpus}));
        let resources: Vec<_> = std::iter::once(gpus).chain(cpus).collect();
        let covered: Vec<_> = resources.iter().map(|it| &it["name"]).collect();
        let is_cohort = name.starts_with(char::is_uppercase);
        let mut object = json!({"spec": {
            "resourceGroups": [{"coveredResources": covered,
                "flavors": [{"name": word("flavor").unwrap_or("f"), "resources": resources}]}],
            "namespaceSelector": word("selector").is_none().then(|| json!({})),
            "stopPolicy": word("stop"),
            "preemption": {"reclaimWithinCohort": word("reclaim")},
        }});
        object["spec"][if is_cohort { "parentName" } else { "cohortName" }] = json!(word("in"));
        if is_cohort {
            setup.cohorts.insert(name.into(), Share::read(&object).into());
        } else {
            setup.queues.insert(name.into(), ClusterQueue::read(&object).into());
        }
    }
    setup
}

/// The GPUs that queue `a` is guaranteed, its maximum, and why it is not guaranteed all of its own.
fn promised(design: &str, config: &Json) -> (Amount, Amount, Option<Shortfall>) {
    let setup = setup_of(design, config);
    let (of, figures) = of_cluster(&setup)["a"].clone().into_iter().find(|(of, _)| of.resource == GPU).unwrap();
    let tree = &setup.trees()[&setup.root_of("a", &setup.queues["a"])];
    (figures.guaranteed / ONE, figures.maximum / ONE, shortfalls(&setup, tree)["a"].get(&of).cloned())
}

#[test]
fn a_queue_is_guaranteed_what_others_cannot_borrow_or_must_give_back() {
    let never = || Some(Shortfall::NeverReclaims);
    let cpu = || Some(Shortfall::MustBorrow(FlavorResource::new("f", "cpu")));
    let closed = |why| Some(Shortfall::Inactive(why));
    let lacking = Inadmissible::Inactive { queue: "a".into(), lacks: Reference::new("ResourceFlavor", "g") };
    for (design, expected) in [
        ("a gpu=8", (8, 8, None)),
        ("a gpu=8 in=X; X gpu=4", (8, 12, None)),
        ("a gpu=8 in=X; Y in=X lend=3; Z gpu=4 in=Y; W gpu=9", (8, 11, None)),
        ("a gpu=8 in=X; b gpu=4 in=X", (0, 12, never())),
        ("a gpu=8 in=X reclaim=Any; b gpu=4 in=X", (8, 12, None)),
        ("a gpu=8 in=X reclaim=LowerPriority; b gpu=4 in=X", (0, 12, Some(Shortfall::ReclaimsByPriority))),
        ("a gpu=8 in=X lend=3 borrow=1; b gpu=4 in=X", (5, 9, never())),
        ("a gpu=8 in=X; b gpu=4 in=X borrow=2; c in=X borrow=1", (5, 12, never())),
        ("a gpu=8 in=X; b gpu=4 in=X borrow=2; X gpu=2", (8, 14, None)),
        ("a gpu=8 in=X; b gpu=4 in=X flavor=g", (8, 8, None)),
        ("a gpu=8 in=X; b gpu=4 in=X stop=Hold", (0, 12, never())),
        ("a gpu=8 in=Y; Y in=X lend=2; b gpu=4 in=X", (6, 12, never())),
        ("a gpu=8 in=Y; c in=Y borrow=1; Y in=X lend=2; b gpu=4 in=X", (5, 12, never())),
        ("a gpu=8 in=X; b gpu=4 in=Y; c in=Y; Y in=X borrow=3", (5, 12, never())),
        ("a gpu=8 in=Y; c in=Y borrow=3; Y in=X borrow=1; X gpu=9", (6, 9, never())),
        ("a gpu=8 cpu=0 in=X reclaim=Any; b gpu=4 cpu=9 in=X", (0, 12, cpu())),
        ("a gpu=8 cpu=1 in=X reclaim=Any; b gpu=4 cpu=9 in=X", (8, 12, None)),
        ("a gpu=8 cpu=0 in=Y reclaim=Any; c cpu=9 in=Y borrow=2; Y in=X; b gpu=4 in=X", (6, 12, cpu())),
        ("a gpu=24 in=X reclaim=Any; b gpu=8 in=X lend=2", (24, 26, None)),
        ("a gpu=8 in=X lend=2; b gpu=24 in=X reclaim=Any", (6, 32, never())),
        ("a gpu=8 stop=Hold", (0, 0, closed(Inadmissible::Held(Reference::queue("a"))))),
        ("a gpu=8 flavor=g", (0, 0, closed(lacking))),
        ("a gpu=8 in=X; X in=Y; Y in=X", (0, 0, closed(Inadmissible::CohortCycle("X".into())))),
        ("a gpu=8 selector=none", (0, 0, Some(Shortfall::SelectsNoNamespace))),
    ] {
        assert_eq!(promised(design, &json!({})), expected, "{design}");
    }
}

#[test]
fn fair_sharing_gives_back_nominal_quota_unless_its_gate_is_off() {
    let on = json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "fairSharing": {}});
    let mut off = on.clone();
    off["featureGates"] = json!({"FairSharingPreemptWithinNominal": false});
    for (design, expected) in [
        ("a gpu=8 in=X; b in=X", (0, 0)),
        ("a gpu=8 in=X reclaim=Any; b in=X", (8, 8)),
        ("a gpu=8 cpu=0 in=X reclaim=Any; b cpu=9 in=X", (8, 0)),
        ("a gpu=8 in=Y reclaim=Any; Y in=X; b in=X", (8, 8)),
        ("a gpu=8 in=Y reclaim=Any; c in=Y; Y in=X; b in=X", (8, 0)),
    ] {
        assert_eq!((promised(design, &on).0, promised(design, &off).0), expected, "{design}");
    }
}

/// Each line has the largest job that the real Kueue started in queue `a`, on an idle cluster and on a crowded one.
/// A design with two sites ran on two workers, and its jobs came through MultiKueue.
#[test]
fn the_real_kueue_starts_a_job_of_the_guarantee_and_none_above_the_maximum() {
    let (mut designs, mut tight, mut wrong) = (0, 0, Vec::new());
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/src/scheduler/figures/recorded.jsonl");
    for line in std::fs::read_to_string(file).unwrap().lines() {
        let record: Json = serde_json::from_str(line).unwrap();
        let sites = record["sites"].as_array().unwrap();
        let on_site = |site: &Json| {
            let config = json!({
                "apiVersion": "config.kueue.x-k8s.io/v1beta2",
                "fairSharing": (site[0] != "classic").then(|| json!({})),
                "featureGates": {"FairSharingPreemptWithinNominal": site[0] != "fair_by_share"},
            });
            promised(site[1].as_str().unwrap(), &config)
        };
        let figures: Vec<_> = sites.iter().map(on_site).collect();
        let [idle, crowded] = ["idle", "crowded"].map(|key| Amount::from(record[key].as_u64().unwrap()));
        let guaranteed = figures.iter().map(|it| it.0).max().unwrap();
        let maximum = figures.iter().map(|it| it.1).max().unwrap();
        // A queue may get more than its nominal quota, or win by its share, but neither is promised.
        let is_exact = figures.iter().all(|it| it.2.is_some()) && sites[0][0] != "fair_by_share";
        if idle != maximum || crowded < guaranteed || (is_exact && crowded > guaranteed) {
            wrong.push(format!("guaranteed {guaranteed}, maximum {maximum}: {line}"));
        }
        (designs, tight) = (designs + 1, tight + usize::from(crowded == guaranteed));
    }
    println!("one more than the guarantee did not start in {tight} of {designs} designs");
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(designs >= 40 && tight * 2 > designs);
}

use std::sync::Arc;
use std::time::Duration;

use console::measure_text_width;
use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::*;
use crate::cluster::Live;
use crate::inspect::terminal::Terminal;
use crate::kueue::lifecycle::{API_VERSION, MULTIKUEUE_CONTROLLER};
use crate::scheduler::settings::KueueSettings;
use crate::snapshot::health::{ClusterHealth, Unread};

const GPU: &str = "nvidia.com/gpu";

fn object(kind: &str, name: &str, spec: Json) -> Json {
    let status = json!({"conditions": [{"type": "Active", "status": "True"}]});
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, "uid": name}, "spec": spec, "status": status})
}

fn groups(resource: &str, nominal: &str) -> Json {
    let flavor = json!({"name": "h100", "resources": [{"name": resource, "nominalQuota": nominal}]});
    json!([{"coveredResources": [resource], "flavors": [flavor]}])
}

fn queue_of(
    resource: &str,
    name: &str,
    cohort: &str,
    [nominal, used]: [&str; 2],
    [running, waiting]: [u64; 2],
) -> Json {
    let spec = json!({"cohortName": cohort, "namespaceSelector": {}, "resourceGroups": groups(resource, nominal)});
    let status = json!({
        "admittedWorkloads": running, "reservingWorkloads": running, "pendingWorkloads": waiting,
        "flavorsReservation": [{"name": "h100", "resources": [{"name": resource, "total": used}]}],
    });
    with(object("ClusterQueue", name, spec), json!({"status": status}))
}

fn queue(name: &str, cohort: &str, quota: [&str; 2], jobs: [u64; 2]) -> Json {
    queue_of(GPU, name, cohort, quota, jobs)
}

fn with(mut object: Json, patch: Json) -> Json {
    json_patch::merge(&mut object, &patch);
    object
}

/// A cluster with these objects, on which the kinds in `refused` may not be listed.
fn view(objects: &[Json], refused: &[&str]) -> ClusterView {
    let mut health = ClusterHealth::default();
    health.setup.kueue = Some(Arc::new(KueueSettings::read(None, "kueue-system", &json!({}))));
    let objects = [objects, &[object("ResourceFlavor", "h100", json!({}))]].concat();
    for kind in read::KINDS {
        if refused.contains(&kind) {
            let error = Error::Forbidden { verb: "list", kind: kind.to_owned(), message: String::new() };
            health.unread.push(Unread { what: format!("its {kind}s"), error });
        } else {
            health.take_in(
                kind,
                objects.iter().filter(|it| it["kind"] == kind).map(|it| Live::fake(it).into()).collect(),
            );
        }
    }
    ClusterView::new(health, Vec::new(), &BTreeMap::new())
}

fn fleet<'a>(clusters: &[(&'a str, Result<&'a ClusterView, &'a Error>)]) -> FleetView<'a> {
    let role = |name| if name == "mgr" { Role::Manager } else { Role::Worker };
    FleetView::new(clusters.iter().map(|&(name, answer)| Asked { name, role: role(name), answer }).collect(), &[])
}

fn shown(view: &ClusterView, width: Option<usize>) -> String {
    text::render(&fleet(&[("us", Ok(view))]), Terminal { width, has_colour: false })
}

fn as_json(fleet: &FleetView<'_>) -> Json {
    serde_json::from_str(&super::json::render(fleet)).unwrap()
}

fn two_teams() -> [Json; 2] {
    let reclaims = json!({"spec": {"preemption": {"reclaimWithinCohort": "Any"}}});
    [queue("research", "ml", ["32", "16"], [2, 1]), with(queue("batch", "ml", ["32", "40"], [7, 12]), reclaims)]
}

fn assert_has(text: &str, expected: &[&str]) {
    let words = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>();
    for expected in expected {
        assert!(words.join("\n").contains(expected), "no {expected:?} in\n{text}");
    }
}

#[test]
fn a_pool_shows_who_borrows_and_what_is_left() {
    let view = view(&two_teams(), &[]);
    let expected = "\
us  h100 nvidia.com/gpu, 56 of 64 in use  nominal  guaranteed  used  borrowed  idle  waiting
  ml                                           64          32    56         0     8       13
  ├ batch     ████████████████▓▓▓▓             32          32    40         8     0       12
  └ research  ████████░░░░░░░░                 32           0    16         0     8        1
";
    let text = shown(&view, None);
    assert!(text.starts_with("All is well on us. Jobs: 9 running, 13 waiting.\n") && text.contains(expected), "{text}");
    let json = as_json(&fleet(&[("us", Ok(&view))]));
    assert_eq!(
        [&json["format"], &json["problems"], &json["clusters"][0]["waiting"]],
        [&json!(1), &json!([]), &json!(13)]
    );
    let quota = json!({"flavor": "h100", "resource": GPU, "nominal": "32", "guaranteed": "32", "maximum": "64",
                       "used": "40", "borrowed": "8", "idle": "0"});
    let batch = json!({"cluster": "us", "name": "batch", "cohort": "ml", "state": "active", "running": 7, "waiting": 12,
                       "awaiting_checks": 0, "quotas": [quota]});
    assert_eq!(json["queues"][0], batch);
}

#[test]
fn cohorts_are_a_tree_with_their_own_quota_and_a_cycle_is_flat() {
    let cohort = |name, parent: &str| object("Cohort", name, json!({"parentName": parent}));
    let objects = [
        object("Cohort", "org", json!({"resourceGroups": groups(GPU, "8")})),
        cohort("a", "org"),
        cohort("b", "org"),
        cohort("x", "y"),
        cohort("y", "x"),
        queue("a1", "a", ["4", "16"], [1, 0]),
        queue("a2", "a", ["4", "0"], [0, 0]),
        queue("b1", "b", ["4", "1"], [1, 0]),
        queue("looped", "x", ["1", "0"], [0, 0]),
    ];
    let view = view(&objects, &[]);
    let rows = view.pools[0].rows.iter();
    let rows: Vec<_> =
        rows.map(|row| format!("{}{} {}", row.branches, row.name, view.pools[0].figures(row).join(" "))).collect();
    let expected = [
        "org 20 0 17 0 3 0",
        "├ a 8 0 16 8 0 0",
        "│ ├ a1 4 0 16 12 0 0",
        "│ └ a2 4 0 0 0 3 0",
        "└ b 4 0 1 0 3 0",
        "  └ b1 4 0 1 0 3 0",
        "looped 1 0 0 0 1 0",
    ];
    assert_eq!(rows, expected);
}

#[test]
fn devices_come_first_and_amounts_are_short() {
    let objects = [
        queue_of("memory", "a", "", ["2Ti", "1610612736"], [1, 0]),
        queue_of("cpu", "b", "", ["1000", "2500m"], [1, 0]),
        queue("c", "", ["1E", "8"], [1, 0]),
    ];
    let text = shown(&view(&objects, &[]), None);
    let places =
        ["gpu, 8 in use, no limit", "cpu, 2.5 of 1000 in use", "memory, 1.5Gi of 2Ti in use"].map(|it| text.find(it));
    assert!(places.is_sorted() && places[0].is_some(), "{text}");
}

#[test]
fn a_resource_that_has_no_pool_gets_a_note() {
    let both = json!({"spec": {"resourceGroups": [groups(GPU, "8")[0], groups("cpu", "1E")[0]]}});
    let view = view(&[with(queue("a", "", ["8", "0"], [0, 0]), both)], &[]);
    let asking = |resources: &[String]| {
        let fleet = FleetView::new(vec![Asked { name: "us", role: Role::Worker, answer: Ok(&view) }], resources);
        (fleet.exit(), Vec::from_iter(fleet.notes().filter(|(sign, ..)| *sign == "!").map(|(.., text)| text)).concat())
    };
    for (resource, expected) in [
        ("gpu", ""),
        (GPU, ""),
        ("cpu", r#"The quota of "cpu" has no limit, so it has no pool to show."#),
        ("pu", r#"None of the queues that were read has the resource "pu". They have cpu, nvidia.com/gpu."#),
    ] {
        assert_eq!(asking(&[resource.to_owned()]), (asking(&[]).0, expected.to_owned()));
    }
}

#[test]
fn no_line_is_wider_than_the_terminal() {
    let objects = [&two_teams()[..], &[queue(&"long-".repeat(40), "ml", ["1", "0"], [0, 0])]].concat();
    let view = view(&objects, &["Namespace"]);
    for (width, has_colour) in (24..140).flat_map(|width| [(width, false), (width, true)]) {
        let text = text::render(&fleet(&[("us", Ok(&view))]), Terminal { width: Some(width), has_colour });
        assert!(text.lines().all(|line| measure_text_width(line) <= width), "{width}:\n{text}");
        assert_eq!(text.contains('\u{1b}'), has_colour);
        assert!(width < 40 || console::strip_ansi_codes(&text).contains("used"), "{width}:\n{text}");
    }
    assert_has(&shown(&self::view(&two_teams(), &[]), Some(80)), &["├ batch █", "32 32 40 8 0 12"]);
}

#[test]
fn what_could_not_be_read_is_said_and_never_counts_as_well() {
    let (partly, blind) = (view(&two_teams(), &["Cohort", "Namespace"]), view(&two_teams(), &["ClusterQueue"]));
    let silent = Error::Timeout(Duration::from_secs(10));
    let fleet = fleet(&[("us", Ok(&partly)), ("eu", Err(&silent)), ("asia", Ok(&blind))]);
    assert_eq!((fleet.exit(), fleet.verdict().1.as_str()), (Exit::Unknown, "Could not read eu."));
    let json = as_json(&fleet);
    let problems = [
        "us: not permitted to read Cohorts, Namespaces",
        "eu: unreachable: no answer within 10s",
        "asia: not permitted to read ClusterQueues",
    ];
    assert_eq!(json["problems"], json!(problems));
    let unknown = [
        &json["clusters"][1]["running"],
        &json["clusters"][2]["running"],
        &json["queues"][0]["quotas"][0]["guaranteed"],
    ];
    assert_eq!(unknown, [&Json::Null; 3]);
}

#[test]
fn a_managers_jobs_count_once_and_like_problems_are_one() {
    let sends = json!({"spec": {"admissionChecks": ["all"]}, "status": {"reservingWorkloads": 3}});
    let manager = [
        with(queue("q", "", ["8", "3"], [2, 4]), sends),
        object("AdmissionCheck", "all", json!({"controllerName": MULTIKUEUE_CONTROLLER})),
        object("MultiKueueCluster", "us", json!({})),
    ];
    let inactive =
        |reason| json!({"conditions": [{"type": "Active", "status": "False", "reason": reason, "message": "m"}]});
    let held = with(
        queue("q", "", ["4", "2"], [2, 1]),
        json!({"spec": {"stopPolicy": "Hold"}, "status": inactive("Stopped")}),
    );
    let broken = with(queue("q", "", ["4", "0"], [0, 0]), json!({"status": inactive("FlavorNotFound")}));
    let [manager, held, broken] = [view(&manager, &[]), view(&[held], &[]), view(&[broken], &[])];
    let fleet = fleet(&[("mgr", Ok(&manager)), ("us", Ok(&held)), ("eu", Ok(&broken)), ("asia", Ok(&broken))]);
    assert_eq!(fleet.exit(), Exit::No);
    let expected = [
        "1 problem. Jobs on mgr: 2 running, 5 waiting.\n✗ asia, eu: ClusterQueue q is not Active: FlavorNotFound",
        "1/1 connected",
        " 8 - 3 0 5 5",
        "draining, connected",
        "q (held)",
        "q (inactive)",
    ];
    assert_has(&text::render(&fleet, Terminal::default()), &expected);
}

#[test]
fn markup_and_escapes_stay_text_in_every_format() {
    let hostile = "x/<script>`[a](b)|\u{1b}[2J\u{9b}\n\u{202e}\"";
    let status = json!({"conditions": [{"type": "Active", "status": "False", "reason": hostile, "message": hostile}]});
    let queue = with(queue_of(hostile, hostile, hostile, ["1", "1"], [1, 0]), json!({"status": status}));
    let (mut view, error) = (view(&[queue], &[]), Error::Connect(hostile.to_owned()));
    view.health.kubernetes = Some(hostile.to_owned());
    let fleet = fleet(&[(hostile, Ok(&view)), (&hostile[1..], Err(&error))]);
    let [text, json, markdown, html] = [
        text::render(&fleet, Terminal::default()),
        super::json::render(&fleet),
        markdown::render(&fleet),
        html::render(&fleet, Timestamp::UNIX_EPOCH),
    ];
    for output in [&text, &json, &markdown, &html] {
        assert!(!output.contains(['\u{1b}', '\u{9b}', '\u{202e}']) && output.contains("script"), "{output}");
    }
    assert_eq!(as_json(&fleet)["queues"][0]["name"], hostile);
    assert!(!html.contains("<script") && html.contains("&lt;script&gt;"), "{html}");
    for line in markdown.lines() {
        let fence = if line.starts_with("## ") || line.starts_with("- ") { "`" } else { "``" };
        let outside_code: String = line.split(fence).step_by(2).collect();
        assert!(!outside_code.replace("\\<", "").contains('<') && !outside_code.contains("[a]"), "{line}");
        let cells = line.replace("\\|", "").matches('|').count();
        assert!(!line.starts_with('|') || [8, 9].contains(&cells), "{line}");
    }
}

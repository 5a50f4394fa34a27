//! Makes a live Deployment comparable with a rendered one, by hiding what only names or defaults make differ. Pure.

use serde_json::{Value as Json, json};

use crate::cluster::{Kind, ObjectId};
use crate::kinds::{self, Defaults};
use crate::release::Operator;
use crate::resources::imported::own_metadata;
use crate::syntax::json::{Lookup, items_mut, remove, set};

pub const POD: &[&str] = &["spec", "template", "spec"];

/// A chart may give the controller's container another name, and then has it first.
pub fn controller<'a>(operator: &Operator, deployment: &'a Json) -> &'a Json {
    let mut all = deployment.at(POD).items(&["containers"]);
    all.clone().find(|one| one["name"] == *operator.container).or(all.next()).unwrap_or(&Json::Null)
}

pub fn arguments(container: &Json) -> Vec<&str> {
    container.items(&["args"]).filter_map(Json::as_str).collect()
}

/// The value in `--name=value`.
pub fn flag<'a>(container: &'a Json, name: &str) -> Option<&'a str> {
    arguments(container).into_iter().rev().find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

/// The `spec` of each, first that of the rendered one.
pub fn comparable(operator: &Operator, rendered: &Json, live: &Json) -> (Json, Json) {
    let (mut from, mut to) = (reduced(operator, rendered, rendered), reduced(operator, live, rendered));
    // The order of flags means nothing, and `log_level` moves its own to the end.
    let [ours, theirs] = [&from, &to].map(|deployment| {
        let mut words = arguments(controller(operator, deployment));
        words.sort_unstable();
        words.join("\n")
    });
    for deployment in [&mut from, &mut to].into_iter().filter(|_| ours == theirs) {
        let containers = items_mut(deployment, &["spec", "template", "spec", "containers"]);
        containers.filter(|one| one["name"] == *operator.container).for_each(|one| _ = remove(one, &["args"]));
    }
    let defaults = kinds::of(&ObjectId::new(&Kind::deployment(), None, "")).defaults;
    drop_defaults(defaults, &[], &mut to, &from);
    (from, to)
}

fn reduced(operator: &Operator, deployment: &Json, rendered: &Json) -> Json {
    let mut spec = deployment["spec"].clone();
    let template = &deployment["spec"]["template"];
    let (mut labels, mut annotations) = (own_metadata(template, "labels"), own_metadata(template, "annotations"));
    labels.retain(|key, _| !key.starts_with("app.kubernetes.io/") && key != "control-plane" && key != "app");
    annotations.retain(|key, _| !key.contains("checksum") && !key.contains("config-hash"));
    set(&mut spec, &["template", "metadata"], json!({"labels": labels, "annotations": annotations}));
    remove(&mut spec, &["selector"]);
    if spec["replicas"] == 0 {
        set(&mut spec, &["replicas"], 1);
    }

    // A volume at a path where the release has one has the same job, whatever it and its source are named.
    let own = controller(operator, deployment);
    let is_usual = |mount: &&Json| {
        controller(operator, rendered).items(&["volumeMounts"]).any(|usual| usual["mountPath"] == mount["mountPath"])
    };
    let (usual, more): (Vec<_>, Vec<_>) = own.items(&["volumeMounts"]).partition(is_usual);
    let volumes =
        deployment.at(POD).items(&["volumes"]).filter(|one| usual.iter().all(|mount| mount["name"] != one["name"]));
    let mut pod = deployment.at(POD).clone();
    set(&mut pod, &["volumes"], volumes.cloned().collect::<Json>());
    for name in ["serviceAccount", "serviceAccountName"] {
        remove(&mut pod, &[name]);
    }
    for container in items_mut(&mut pod, &["containers"]).filter(|one| one["name"] == own["name"]) {
        set(container, &["name"], &*operator.container);
        set(container, &["volumeMounts"], json!(more));
        remove(container, &["ports"]);
        if operator.is_kueue() {
            set(container, &["args"], without_gates(&arguments(own)));
        }
    }
    set(&mut spec, &["template", "spec"], pod);
    json!({"spec": spec})
}

/// The gates go to the Configuration, and Kueue exits if it gets them both ways.
fn without_gates(words: &[&str]) -> Json {
    let mut is_value = false;
    let is_other = |word: &&&str| {
        let flag = word.trim_start_matches('-');
        !std::mem::replace(&mut is_value, flag == "feature-gates") && !flag.starts_with("feature-gates")
    };
    words.iter().filter(is_other).copied().collect()
}

/// Removes the defaults from `live` in the fields that `rendered` leaves out.
fn drop_defaults(defaults: Defaults, fields: &[&str], live: &mut Json, rendered: &Json) {
    match live {
        Json::Object(entries) => entries.retain(|key, value| {
            let fields = [fields, &[key]].concat();
            drop_defaults(defaults, &fields, value, &rendered[key]);
            rendered.get(key).is_some() || !defaults.has(&fields, value)
        }),
        Json::Array(items) => {
            for item in items {
                let same = rendered.items(&[]).find(|other| other["name"] == item["name"]);
                drop_defaults(defaults, fields, item, same.unwrap_or(&Json::Null));
            }
        }
        _ => {}
    }
}

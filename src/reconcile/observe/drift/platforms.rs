//! The items that managed platforms add to lists, which are neither drift nor worth fighting over. Pure.
//!
//! They are known by value. The API server holds such a list whole, so a platform that appends to it also becomes the
//! writer of whatever a person put there just before.

use serde_json::{Value as Json, json};

use super::people::is_person;
use crate::cluster::{Live, ObjectId, fields};
use crate::reconcile::observe::diff::{FieldPath, Holders, Step};
use crate::syntax::json::Lookup;

struct Habit {
    /// The API groups of the objects that it touches.
    groups: &'static [&'static str],
    /// The last fields of the list's path.
    list: &'static [&'static str],
    /// How the name of the platform's field manager starts. A platform that acts at admission has none.
    manager: Option<&'static str>,
    is_added: fn(&Json) -> bool,
}

const WEBHOOKS: &[&str] = &["admissionregistration.k8s.io"];
const WORKLOADS: &[&str] = &["apps", "batch"];
const NAMESPACE_TERMS: &[&str] = &["namespaceSelector", "matchExpressions"];

static HABITS: [Habit; 6] = [
    // AKS keeps webhooks away from its own namespaces.
    Habit {
        groups: WEBHOOKS,
        list: NAMESPACE_TERMS,
        manager: Some("admissionsenforcer"),
        is_added: |term| {
            let terms = [
                json!({"key": "control-plane", "operator": "NotIn", "values": ["true"]}),
                json!({"key": "control-plane", "operator": "DoesNotExist"}),
                json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]}),
            ];
            terms.contains(term)
        },
    },
    // So does GKE Autopilot.
    Habit {
        groups: WEBHOOKS,
        list: NAMESPACE_TERMS,
        manager: None,
        is_added: |term| {
            let is_gkes = |name: &str| name == "kube-system" || name.starts_with("gke-");
            fields::contains(term, &json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn"}))
                && term.items(&["values"]).all(|name| is_gkes(name.text(&[])))
        },
    },
    // Autopilot lets pods onto the nodes that it makes for them, and takes raw sockets from them.
    Habit {
        groups: WORKLOADS,
        list: &["tolerations"],
        manager: None,
        is_added: |toleration| {
            let key = toleration.text(&["key"]);
            key == "kubernetes.io/arch" || key.starts_with("cloud.google.com/")
        },
    },
    Habit { groups: WORKLOADS, list: &["capabilities", "drop"], manager: None, is_added: |name| name == "NET_RAW" },
    // OpenShift gives every ServiceAccount a pull secret for its registry, and before 4.16 a token.
    Habit {
        groups: &[""],
        list: &["imagePullSecrets"],
        manager: Some("openshift"),
        is_added: |secret| secret.text(&["name"]).contains("-dockercfg-"),
    },
    Habit {
        groups: &[""],
        list: &["secrets"],
        manager: None,
        is_added: |secret| ["-dockercfg-", "-token-"].iter().any(|part| secret.text(&["name"]).contains(part)),
    },
];

/// Items that a platform has added to one list.
pub struct PlatformItems {
    list: FieldPath,
    items: Vec<Json>,
    /// Whether a write would take them out, and the platform would then have to put them back.
    needs_carrying: bool,
}

/// Takes the platforms' items out of a live object's body, and gives them.
pub fn take_out(id: &ObjectId, body: &mut Json, desired: &Json, holders: &Holders<'_>) -> Vec<PlatformItems> {
    let mut found = Vec::new();
    for habit in HABITS.iter().filter(|habit| habit.groups.contains(&id.group.as_str())) {
        let is_platform = |manager: &str| habit.manager.is_some_and(|start| manager.starts_with(start));
        let is_present = holders.others().any(|(owner, _)| is_platform(&owner.manager));
        for list in lists(body, habit.list, &FieldPath::default()) {
            let is_declared =
                |item: &Json| list.within(desired).is_some_and(|all| all.items(&[]).any(|own| own == item));
            let all = list.within(body).into_iter().flat_map(|all| all.items(&[])).cloned();
            let (items, rest): (Vec<_>, Vec<_>) = all.partition(|item| (habit.is_added)(item) && !is_declared(item));
            if items.is_empty() {
                continue;
            }
            let writer = holders.writer(&list).map(|writer| writer.manager).unwrap_or_default();
            if is_person(&writer) && !is_present {
                continue;
            }
            list.put(body, Some(rest.into()));
            list.drop_empty(body, desired);
            let whole = list.first(list.0.len() + 1 - habit.list.len());
            let needs_carrying = is_present && (whole.within(desired).is_some() || !is_platform(&writer));
            found.push(PlatformItems { list, items, needs_carrying });
        }
    }
    found
}

/// A live object's body as its installer wrote it.
pub fn without_platform_items(live: &Live) -> Json {
    let mut body = live.json();
    take_out(&live.id, &mut body, &Json::Null, &Holders::of(live));
    body
}

impl PlatformItems {
    /// Adds the items to a body that is about to be written.
    pub fn carry_into(&self, body: &mut Json) {
        if self.needs_carrying {
            let mut all: Vec<_> = self.list.within(body).into_iter().flat_map(|all| all.items(&[])).cloned().collect();
            let missing: Vec<_> = self.items.iter().filter(|item| !all.contains(item)).cloned().collect();
            all.extend(missing);
            self.list.put(body, Some(all.into()));
        }
    }
}

/// The paths of the lists whose last fields are `ending`, looking through maps and named items.
fn lists(json: &Json, ending: &[&str], at: &FieldPath) -> Vec<FieldPath> {
    if json.is_array() && at.fields().collect::<Vec<_>>().ends_with(ending) {
        return vec![at.clone()];
    }
    let entries =
        json.entries(&[]).filter(|(name, value)| *name != "metadata" && (value.is_object() || value.is_array()));
    let entries = entries.map(|(name, value)| (Step::Field(name.clone()), value));
    let items = json.items(&[]).filter_map(|item| Some((Step::Item(json!({"name": item.get("name")?})), item)));
    entries.chain(items).flat_map(|(step, value)| lists(value, ending, &at.join(step))).collect()
}

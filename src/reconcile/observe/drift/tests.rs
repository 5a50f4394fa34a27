use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::comparison::Comparison;
use super::{DriftVerdict, additions, of_object, spare};
use crate::cluster::{FIELD_MANAGER, Live, Object, fields};
use crate::marks::{FLEET, HASH, INSTANCE, MENDED};
use crate::reconcile::ownership::{HELM_NAMESPACE, HELM_RELEASE};
use crate::reconcile::rollback::merge;
use crate::reconcile::{Authors, DriftPolicy, IgnoreRule, ObjectDiff, Options, Owner};
use crate::syntax::json::Lookup;

const QUEUE: &str = "kueue.x-k8s.io/v1beta2 ClusterQueue";
const DEPLOYMENT: &str = "apps/v1 Deployment";
const WEBHOOKS: &str = "admissionregistration.k8s.io/v1 MutatingWebhookConfiguration";
const ROLE: &str = "rbac.authorization.k8s.io/v1 ClusterRole";
const WHEN: &str = "2026-12-25 15:35 UTC";

/// The field set of a value, as the API server would record it.
fn set_of(name: &str, value: &Json) -> Json {
    let is_whole = name.ends_with("Selector") || ["flavors", "imagePullSecrets"].contains(&name);
    let entries = value.entries(&[]).map(|(name, value)| (format!("f:{name}"), set_of(name, value)));
    let items = value.items(&[]).filter_map(|item| {
        let mut set = set_of("", item);
        set.as_object_mut()?.insert(".".to_owned(), json!({}));
        Some((format!("k:{}", json!({"name": item.get("name")?})), set))
    });
    if is_whole { json!({}) } else { Json::Object(entries.chain(items).collect()) }
}

/// Merges maps by key and named items by name, as `kubectl patch` does.
fn merge(json: &mut Json, patch: &Json) {
    match (json, patch) {
        (Json::Object(entries), Json::Object(changes)) => {
            changes.iter().for_each(|(key, value)| merge(entries.entry(key).or_insert(Json::Null), value));
            entries.retain(|_, value| !value.is_null());
        }
        (Json::Array(items), Json::Array(changes)) if changes.iter().all(|item| item.get("name").is_some()) => {
            for change in changes {
                match items.iter_mut().find(|item| item["name"] == change["name"]) {
                    Some(item) => merge(item, change),
                    None => items.push(change.clone()),
                }
            }
        }
        (json, _) => *json = patch.clone(),
    }
}

/// An object that the provider has written, and that others then edit.
struct Case {
    desired: Object,
    live: Json,
    policy: DriftPolicy,
}

impl Case {
    fn new(kind: &str, fields: Json) -> Self {
        let (version, kind) = kind.split_once(' ').unwrap();
        let mut live = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "n"}});
        merge(&mut live, &fields);
        let desired = Object::new(live.clone()).unwrap();
        let ours = json!({
            "manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": version, "time": "2026-12-25T15:35:00Z",
            "fieldsV1": set_of("", &fields),
        });
        let metadata = json!({"labels": {FLEET: "f", INSTANCE: "i"}, "annotations": {HASH: desired.hash()}, "managedFields": [ours]});
        merge(&mut live, &json!({"metadata": metadata}));
        Self { desired, live, policy: DriftPolicy::default() }
    }

    /// A change that the API server records for no manager, as with a default or at admission.
    fn unrecorded(mut self, patch: Json) -> Self {
        merge(&mut self.live, &patch);
        self
    }

    fn edit(mut self, manager: &str, patch: Json) -> Self {
        let set = set_of("", &patch);
        // Naming an item in a patch takes neither the item nor its name from those who hold them.
        let changed = fields::without(&set, &|step| step == "." || step == "f:name");
        let version = self.live["apiVersion"].clone();
        let entries = self.live["metadata"]["managedFields"].as_array_mut().unwrap();
        entries.iter_mut().for_each(|entry| fields::subtract(&mut entry["fieldsV1"], &changed));
        entries.push(json!({
            "manager": manager, "operation": "Update", "apiVersion": version, "time": "2026-12-25T15:35:20Z",
            "fieldsV1": set,
        }));
        self.unrecorded(patch)
    }

    fn in_manifests(mut self) -> Self {
        self.policy.additions_by = Authors::People;
        self
    }

    fn ignoring(mut self, rule: Json) -> Self {
        self.policy.ignored = [IgnoreRule::deserialize(rule).unwrap()].into();
        self
    }

    fn verdict_on(&self, live: &Live) -> DriftVerdict {
        of_object(
            &self.desired,
            live,
            &Owner { fleet: "f".to_owned(), instance: "i".to_owned(), ..Owner::default() },
            &self.policy,
        )
    }

    fn entry(&self) -> String {
        let drift = self.verdict_on(&Live::fake(&self.live)).drift;
        let text = drift.map(|drift| drift.describe(self.desired.id())).unwrap_or_default();
        text.trim_start_matches(&self.desired.id().to_string()).trim_start_matches(':').trim().replace(WHEN, "then")
    }

    fn warnings(&self) -> String {
        self.verdict_on(&Live::fake(&self.live)).warnings.into_iter().map(|warning| warning.detail).collect()
    }

    fn is_cleared_by_metadata(&self) -> bool {
        self.verdict_on(&Live::fake(&self.live).without_body()).drift.is_none()
    }

    /// The fields that an apply changes once the configuration has changed too.
    fn changed_by(&self, change: Json) -> Vec<String> {
        let mut desired = self.desired.to_json();
        merge(&mut desired, &change);
        let (desired, live) = (Arc::new(Object::new(desired).unwrap()), Arc::new(Live::fake(&self.live)));
        let options = Options { drift: self.policy.clone(), ..Options::default() };
        let fields = ObjectDiff::new(desired, Some(live), &Owner::default(), &options).fields();
        fields.iter().map(|field| field.path.to_string()).collect()
    }

    fn rolled_back_to(&self, before: &Self) -> Json {
        let mut undone = merge::undo(&before.live, &self.live, &[FIELD_MANAGER]);
        spare::in_rollback(&self.policy, &before.live, &Live::fake(&self.live), &mut undone);
        undone.content
    }

    fn written(&self) -> Json {
        let (live, mut body) = (Live::fake(&self.live), self.desired.to_json());
        spare::ignored_fields(&Comparison::new(&self.desired, &live, &self.policy), &mut body);
        body
    }
}

fn quota(gpus: &str, cpus: &str) -> Json {
    let resources = json!([{"name": "nvidia.com/gpu", "nominalQuota": gpus}, {"name": "cpu", "nominalQuota": cpus}]);
    json!({"spec": {"resourceGroups": [{"flavors": [{"name": "h100", "resources": resources}]}]}})
}

fn queue() -> Case {
    Case::new(QUEUE, quota("16", "8"))
}

fn pod(spec: Json) -> Json {
    json!({"spec": {"template": {"spec": spec}}})
}

fn container(mut fields: Json) -> Json {
    merge(&mut fields, &json!({"name": "m"}));
    pod(json!({"containers": [fields]}))
}

fn deployment() -> Case {
    let mut fields = container(json!({"image": "a", "args": ["-v"], "resources": {"limits": {"memory": "8Gi"}}}));
    merge(&mut fields, &json!({"spec": {"replicas": 1, "template": {"spec": {"nodeSelector": {"pool": "a"}}}}}));
    Case::new(DEPLOYMENT, fields)
}

fn on_pods(map: &str, key: &str) -> Json {
    json!({"spec": {"template": {"metadata": {map: {key: "x"}}}}})
}

fn label(key: &str) -> Json {
    json!({"metadata": {"labels": {key: "true"}}})
}

fn terms(hook: &str, keys: &[&str]) -> Json {
    let term = |key: &&str| json!({"key": key, "operator": "NotIn", "values": [if key.contains("azure") { "aks" } else { "true" }]});
    json!({"webhooks": [{"name": hook, "namespaceSelector": {"matchExpressions": keys.iter().map(term).collect::<Json>()}}]})
}

const AKS: [&str; 2] = ["control-plane", "kubernetes.azure.com/managedby"];

fn webhooks() -> Case {
    let mut fields = terms("pods", &["own"]);
    merge(&mut fields, &json!({"webhooks": [{"name": "queues", "sideEffects": "None"}]}));
    Case::new(WEBHOOKS, fields)
}

fn on_aks() -> Case {
    webhooks()
        .edit("admissionsenforcer", terms("pods", &["own", AKS[0], AKS[1]]))
        .edit("admissionsenforcer", terms("queues", &AKS))
}

#[test]
fn an_entry_says_what_who_and_when() {
    let helm = json!({"metadata": {"annotations": {HELM_RELEASE: "r", HELM_NAMESPACE: "n"}}});
    let cases = [
        (
            queue().edit("kubectl-edit", quota("999", "8")),
            "quota h100 nvidia.com/gpu is 999, not 16 (kubectl-edit, then)",
        ),
        (
            queue().in_manifests().edit("bot", json!({"spec": {"cohortName": "c"}})),
            "spec.cohortName was added as c (bot, then)",
        ),
        (deployment().edit("k9s", json!({"spec": {"replicas": 0}})), "spec.replicas is 0, not 1 (k9s, then)"),
        (
            deployment().edit("bot", json!({"spec": {"replicas": 0, "paused": true}})),
            "spec.replicas is 0, not 1, spec.paused was added as true (bot, then)",
        ),
        (
            deployment().edit("kubectl-edit", on_pods("labels", "mesh")),
            "spec.template.metadata.labels.mesh was added as x (kubectl-edit, then)",
        ),
        (
            Case::new(ROLE, json!({})).edit("bot", label("rbac.authorization.k8s.io/aggregate-to-view")),
            "metadata.labels.rbac.authorization.k8s.io/aggregate-to-view was added as true (bot, then)",
        ),
        (
            Case::new("batch/v1 CronJob", json!({}))
                .in_manifests()
                .edit("kubectl-patch", json!({"spec": {"suspend": true}})),
            "spec.suspend was added as true (kubectl-patch, then)",
        ),
        (queue().unrecorded(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})), "(being deleted)"),
        (queue().unrecorded(helm), "(the annotation meta.helm.sh/release-name was added)"),
    ];
    for (case, expected) in cases {
        assert_eq!(case.entry(), expected);
        assert!(!case.is_cleared_by_metadata(), "{expected}");
    }
}

#[test]
fn an_object_without_our_marks_is_drift() {
    for metadata in
        [json!({"labels": {INSTANCE: "j"}}), json!({"labels": {FLEET: "g"}}), json!({"annotations": {HASH: null}})]
    {
        let case = queue().unrecorded(json!({"metadata": metadata}));
        assert!(case.verdict_on(&Live::fake(&case.live)).drift.is_some(), "{metadata}");
    }
}

#[test]
fn a_field_that_was_added_at_another_api_version_is_drift() {
    let mut case = queue().edit("kubectl", json!({"spec": {"cohortName": "c"}}));
    let entry =
        json!({"apiVersion": "kueue.x-k8s.io/v1beta1", "fieldsV1": {"f:spec": {"f:cohort": {}, "f:cohortName": null}}});
    merge(&mut case.live["metadata"]["managedFields"][1], &entry);
    assert_eq!(case.entry(), "spec.cohortName was added as c (kubectl, then)");
}

#[test]
fn a_default_that_someone_writes_again_is_not_drift() {
    let filled = |kind: &str| {
        Case::new("v1 Secret", json!({})).edit("kubectl-patch", json!({"type": kind, "data": {"tls.crt": "eA=="}}))
    };
    assert_eq!(filled("Opaque").entry(), "");
    assert!(filled("kubernetes.io/tls").entry().contains("type was added"));
}

#[test]
fn an_entry_shows_nothing_that_may_be_a_credential() {
    let secret = "aHVudGVyMjI=";
    let edits = [
        (Case::new("v1 Secret", json!({"data": {"k": "b2xk"}})), json!({"data": {"k": secret}})),
        (Case::new("v1 ConfigMap", json!({"data": {"k": secret}})), json!({"data": {"k": "new", "more": secret}})),
        (Case::new("example.test/v1 Db", json!({"spec": {"dsn": "old"}})), json!({"spec": {"dsn": secret}})),
        (deployment(), container(json!({"args": [secret]}))),
        (deployment(), container(json!({"env": [{"name": "A", "value": secret}]}))),
        (deployment(), container(json!({"lifecycle": {"preStop": {"exec": {"command": [secret]}}}}))),
        (deployment(), on_pods("annotations", "note")),
        (webhooks(), json!({"webhooks": [{"name": "pods", "clientConfig": {"url": secret}}]})),
    ];
    for (case, edit) in edits {
        let entry = case.edit("kubectl", edit).entry();
        assert!(entry.contains("was") && !entry.contains(secret) && !entry.contains(" as "), "{entry}");
    }
}

#[test]
fn metadata_alone_clears_what_is_not_drift() {
    let aggregated = Case::new(ROLE, json!({"aggregationRule": {"clusterRoleSelectors": [{}]}}));
    let bundle = |text: &str| json!({"spec": {"caBundle": text}});
    let api = |fields| Case::new("apiregistration.k8s.io/v1 APIService", fields);
    let cases = [
        queue().unrecorded(json!({"spec": {"queueingStrategy": "BestEffortFIFO"}})),
        queue().edit("kubectl-label", label("team")),
        queue().edit("kubectl-patch", json!({"spec": {"stopPolicy": "None"}})),
        deployment().edit("kubectl-rollout", on_pods("annotations", "kubectl.kubernetes.io/restartedAt")),
        deployment().edit("rancher", on_pods("annotations", "cattle.io/timestamp")),
        deployment().edit("rancher", json!({"spec": {"template": {"metadata": {"namespace": "n"}}}})),
        deployment().edit("manager", on_pods("annotations", "instrumentation.opentelemetry.io/inject-java")),
        deployment().in_manifests().edit("operator", container(json!({"env": [{"name": "A"}]}))),
        deployment().ignoring(json!({"manager": "hpa"})).edit("hpa", json!({"spec": {"replicas": 3, "paused": true}})),
        aggregated.edit("clusterrole-aggregation-controller", json!({"rules": [{"verbs": ["get"]}]})),
        api(json!({})).edit("cainjector", bundle("new")),
        api(bundle("Cg==")).edit("cainjector", bundle("new")),
        Case::new("v1 Secret", json!({})).edit("kueue", json!({"data": {"tls.crt": "YQ==", "other": "YQ=="}})),
    ];
    for case in cases {
        assert_eq!((case.entry(), case.warnings()), Default::default(), "{}", case.live);
        assert!(case.is_cleared_by_metadata(), "{}", case.live);
    }
}

#[test]
fn what_a_platform_adds_is_not_drift_and_a_hand_edit_beside_it_is() {
    let pull =
        |names: &[&str]| json!({"imagePullSecrets": names.iter().map(|name| json!({"name": name})).collect::<Json>()});
    let account = || Case::new("v1 ServiceAccount", json!({}));
    let autopilot =
        json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", "gke-gmp-system"]});
    let mut on_autopilot = terms("pods", &["own"]);
    on_autopilot["webhooks"][0]["namespaceSelector"]["matchExpressions"].as_array_mut().unwrap().push(autopilot);
    let cases = [
        (on_aks(), false),
        (on_aks().edit("kubectl-edit", terms("pods", &["own", AKS[0], AKS[1], "skip"])), true),
        (on_aks().edit("admissionsenforcer", terms("pods", &["skip", AKS[0], AKS[1]])), true),
        (on_aks().edit("admissionsenforcer", terms("queues", &["skip", AKS[0], AKS[1]])), true),
        (webhooks().edit("kubectl-edit", terms("queues", &AKS)), true),
        (webhooks().unrecorded(on_autopilot), false),
        (account().edit("openshift-controller-manager", pull(&["n-dockercfg-x"])), false),
        (account().edit("openshift-controller-manager", pull(&["mine", "n-dockercfg-x"])), true),
    ];
    for (case, is_drift) in cases {
        assert_eq!((!case.entry().is_empty(), case.warnings()), (is_drift, String::new()), "{}", case.live);
    }
}

#[test]
fn a_write_carries_a_platforms_items_and_no_others() {
    let written = on_aks().edit("kubectl-edit", terms("pods", &["own", AKS[0], AKS[1], "skip"])).written();
    assert_eq!(written["webhooks"][0], terms("pods", &["own", AKS[0], AKS[1]])["webhooks"][0]);
    assert!(written["webhooks"][1].get("namespaceSelector").is_none(), "the write does not touch that selector");
}

#[test]
fn an_ignored_field_is_written_as_it_is_and_is_drift_once_its_rule_is_gone() {
    let rule = json!({"path": "spec.resourceGroups.flavors[h100].resources[nvidia.com/gpu]", "manager": "scaler"});
    let case = queue().ignoring(rule.clone()).edit("scaler", quota("32", "9"));
    assert_eq!(case.entry(), "quota h100 cpu is 9, not 8 (scaler, then)");
    let written = case.written();
    assert_eq!(written["spec"], quota("32", "8")["spec"]);

    let after = || queue().unrecorded(written.clone());
    assert_eq!((after().ignoring(rule.clone()).entry(), after().ignoring(rule.clone()).warnings()), Default::default());
    assert_eq!(after().ignoring(rule).written(), written);
    assert_eq!(after().entry(), "quota h100 nvidia.com/gpu is 32, not 16 (scaler, then)");
    assert!(!after().is_cleared_by_metadata());
}

#[test]
fn a_removal_takes_an_added_map_whole_unless_something_in_it_must_stay() {
    let removed = |case: Case| additions::all(&Comparison::new(&case.desired, &Live::fake(&case.live), &case.policy));
    let edit = json!({"spec": {"extra": {"a": 1, "filler": {}}}});
    assert_eq!(removed(queue().edit("kubectl", edit.clone())), set_of("", &edit));
    let partly =
        queue().ignoring(json!({"path": "spec.extra.b"})).edit("kubectl", json!({"spec": {"extra": {"a": 1, "b": 2}}}));
    assert_eq!(removed(partly), json!({"f:spec": {"f:extra": {"f:a": {}}}}));
    assert!(removed(queue().edit("kueue", json!({"spec": {"preemption": {}}}))).is_null());
}

#[test]
fn warns_of_what_an_apply_would_not_change() {
    let limit = |memory: &str| container(json!({"resources": {"limits": {"memory": memory}}}));
    let hold = || queue().edit("kubectl-patch", json!({"spec": {"stopPolicy": "Hold"}}));
    let cases = [
        (deployment().unrecorded(limit("600Mi")), "resources.limits.memory is 600Mi, not 8Gi"),
        (deployment().unrecorded(pod(json!({"nodeSelector": {"pool": "b"}}))), "nodeSelector.pool is b, not a"),
        (deployment().unrecorded(limit("8192Mi")), ""),
        (deployment().unrecorded(limit("600Mi")).ignoring(json!({"path": "spec.template"})), ""),
        (hold(), "has stopPolicy Hold (kubectl-patch, 2026-12-25 15:35 UTC)"),
        (hold().ignoring(json!({"path": "spec.stopPolicy"})), ""),
    ];
    for (case, expected) in cases {
        let warnings = case.warnings();
        assert!(warnings.contains(expected) && warnings.is_empty() == expected.is_empty(), "{expected}: {warnings}");
        assert_eq!(case.entry(), "");
    }
}

#[test]
fn what_admission_adds_to_a_kueue_object_is_warned_of_and_a_default_is_not() {
    let spec = |fields: Json| json!({"spec": fields});
    let mut limited = quota("16", "8");
    limited["spec"]["resourceGroups"][0]["flavors"][0]["resources"][1]["borrowingLimit"] = "0".into();
    let defaults = json!({
        "queueingStrategy": "BestEffortFIFO", "stopPolicy": "None", "fairSharing": {"weight": 1},
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
        "preemption": {"reclaimWithinCohort": "Never", "withinClusterQueue": "Never", "borrowWithinCohort": {"policy": "Never"}},
    });
    let older = Case::new("kueue.x-k8s.io/v1beta1 ClusterQueue", spec(json!({"admissionChecks": ["a"]})));
    let cases = [
        (queue().unrecorded(spec(json!({"cohortName": "all"}))), "spec.cohortName was added as all"),
        (queue().unrecorded(spec(json!({"stopPolicy": "Hold"}))), "spec.stopPolicy was added as Hold"),
        (queue().unrecorded(spec(json!({"namespaceSelector": {}}))), "spec.namespaceSelector was added"),
        (queue().unrecorded(spec(json!({"flavorFungibility": {"whenCanBorrow": "TryNextFlavor"}}))), "whenCanBorrow"),
        (queue().unrecorded(limited), "borrowing limit h100 cpu was added as 0"),
        (queue().unrecorded(spec(defaults)), ""),
        (queue().unrecorded(spec(json!({"ofANewerRelease": "Default"}))), ""),
        (queue().unrecorded(spec(json!({"cohortName": "all"}))).ignoring(json!({"path": "spec.cohortName"})), ""),
        (older.unrecorded(spec(json!({"admissionChecksStrategy": {"admissionChecks": [{"name": "a"}]}}))), ""),
        (deployment().unrecorded(spec(json!({"minReadySeconds": 5}))), ""),
    ];
    for (case, expected) in cases {
        let warnings = case.warnings();
        assert!(warnings.contains(expected) && warnings.is_empty() == expected.is_empty(), "{expected}: {warnings}");
        assert_eq!(case.entry(), "");
    }
}

#[test]
fn a_field_that_is_back_straight_after_its_repair_gets_the_entry_to_add() {
    let scaled = || deployment().edit("hpa", json!({"spec": {"replicas": 3}}));
    assert_eq!(scaled().warnings(), "");
    let again = scaled().unrecorded(json!({"metadata": {"annotations": {MENDED: "[\"hpa\"]"}}}));
    let entry = r#"{ kind = "Deployment", name = "n", path = "spec.replicas", manager = "hpa" }"#;
    assert!(again.warnings().contains(entry), "{}", again.warnings());
}

#[test]
fn a_change_of_configuration_also_lists_the_additions_that_it_removes_and_no_ignored_field() {
    let edited = || deployment().edit("bot", json!({"spec": {"replicas": 3, "paused": true}}));
    let change = || json!({"spec": {"minReadySeconds": 5}});
    assert_eq!(edited().changed_by(change()), ["spec.minReadySeconds", "spec.paused", "spec.replicas"]);
    assert_eq!(edited().ignoring(json!({"manager": "bot"})).changed_by(change()), ["spec.minReadySeconds"]);
}

#[test]
fn a_rollback_undoes_our_change_and_leaves_an_ignored_field_of_the_same_list() {
    let rule = json!({"path": "spec.resourceGroups.flavors[h100].resources[nvidia.com/gpu]", "manager": "scaler"});
    let changed = || Case::new(QUEUE, quota("16", "9")).ignoring(rule.clone());
    let scaled_after_our_write = changed().edit("scaler", quota("32", "9"));
    let scaled_before_it = changed().unrecorded(changed().edit("scaler", quota("32", "9")).written());
    for now in [scaled_after_our_write, scaled_before_it] {
        assert_eq!(now.rolled_back_to(&queue())["spec"], quota("32", "8")["spec"]);
    }
}

#[test]
fn a_certificate_that_is_declared_blank_is_the_controllers_to_fill() {
    let filled = |key: &str, declared: &str, manager: &str| {
        Case::new("v1 Secret", json!({"data": {key: declared}})).edit(manager, json!({"data": {key: "bmV3"}}))
    };
    let issued = filled("tls.key", "", "manager");
    assert!(issued.entry().is_empty() && issued.is_cleared_by_metadata());
    assert_eq!(issued.written()["data"]["tls.key"], "bmV3");
    assert_eq!(issued.changed_by(json!({"data": {"tls.key": "b3du"}})).len(), 1);
    for (key, declared, manager) in
        [("tls.key", "b3du", "manager"), ("tls.key", "", "kubectl-edit"), ("password", "", "manager")]
    {
        assert!(filled(key, declared, manager).entry().contains("was changed"), "{key} {declared} {manager}");
    }
}

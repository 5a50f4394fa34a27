//! A team that manages its LocalQueue with rights in its own namespace only.

use acceptance::prelude::*;

const RIGHTS: &str = "
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: queues, namespace: team}, rules: [
  {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [get, list, watch, create, patch, update, delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: queues, namespace: team},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: queues}, subjects: [{kind: User, name: limited}]}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: shared}, spec: {namespaceSelector: {}}}";

/// Kueue must be installed.
pub fn a_local_queue_needs_no_right_outside_it(lab: &Lab) -> Result<()> {
    let cluster = &lab["worker1"];
    cluster.create_namespace("team")?;
    cluster.apply_yaml(RIGHTS)?;
    let queue = |name: &str| {
        format!(
            "resource \"kueue_local_queue\" \"this\" {{\nname = \"{name}\"\nnamespace = \"team\"\ncluster_queue = \"shared\"\n\
             create_namespace = true\n}}\n"
        )
    };
    let tf = lab.terraform(&queue("first"))?;
    tf.connect("worker1", &cluster.limited_user(json!([]))?)?;
    tf.apply()?.expect_warning(&["worker1", "not known", "not permitted to list ClusterQueue"])?;
    tf.expect_empty_plan()?;

    tf.main(&queue("second"))?;
    tf.apply()?;
    assert_eq!(cluster.ids("LocalQueue")?, ["team/second"]);
    cluster.patch("LocalQueue", "team/second", json!({ "spec": { "fairSharing": { "weight": 2 } } }))?;
    mentions(tf.plan()?.found("kueue_local_queue.this", "worker1"), &["weight"])?;
    tf.destroy()?;
    assert!(!cluster.has("LocalQueue", "team/second")?);
    Ok(())
}

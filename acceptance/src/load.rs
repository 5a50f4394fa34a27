//! The configurations whose cost the tests pin and the benchmark measures.

use crate::component::Component::{JobSet, Kueue};

/// JobSet and Kueue, with this `waitForPodsReady.timeout`.
pub fn installs(timeout: &str) -> String {
    let (jobset, kueue) = (JobSet.version(), Kueue.version());
    format!(
        r#"
        resource "kueue_jobset_install" "this" {{
          version = "{jobset}"
        }}

        resource "kueue_config" "this" {{
          version = "{kueue}"
          jobset  = kueue_jobset_install.this.version
          config  = yamlencode({{ waitForPodsReady = {{ timeout = "{timeout}" }} }})
        }}
        "#
    )
}

/// Resources in each set of [`queues`].
pub const PER_SET: usize = 8;

/// Sets of queue resources, to go beside [`installs`]. A set has two LocalQueues and one of every other kind.
pub fn queues(sets: usize) -> String {
    format!("locals {{\n  sets = {sets}\n}}\n{QUEUES}")
}

const QUEUES: &str = r#"
resource "kueue_topology" "set" {
  count      = local.sets
  name       = "topology-${count.index}"
  levels     = ["example.com/rack", "kubernetes.io/hostname"]
  depends_on = [kueue_config.this]
}

resource "kueue_resource_flavor" "set" {
  count       = local.sets
  name        = "flavor-${count.index}"
  node_labels = { "example.com/pool" = "pool-${count.index}" }
  depends_on  = [kueue_config.this]
}

resource "kueue_priority_class" "set" {
  count      = local.sets
  name       = "priority-${count.index}"
  value      = 100 + count.index
  depends_on = [kueue_config.this]
}

resource "kueue_admission_check" "set" {
  count                = local.sets
  name                 = "check-${count.index}"
  provisioning_request = { provisioning_class_name = "check-capacity.autoscaling.x-k8s.io" }
  depends_on           = [kueue_config.this]
}

resource "kueue_cohort" "set" {
  count      = local.sets
  name       = "cohort-${count.index}"
  depends_on = [kueue_config.this]
}

resource "kueue_cluster_queue" "set" {
  count           = local.sets
  name            = "queue-${count.index}"
  cohort          = kueue_cohort.set[count.index].name
  namespaces      = ["default"]
  resource_groups = [{
    flavors = [{ name = kueue_resource_flavor.set[count.index].name, quota = { cpu = 100, memory = "1Ti" } }]
  }]
}

resource "kueue_local_queue" "set" {
  count         = 2 * local.sets
  name          = "local-${count.index}"
  namespace     = "default"
  cluster_queue = kueue_cluster_queue.set[count.index % local.sets].name
}
"#;

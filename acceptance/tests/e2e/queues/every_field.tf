resource "kueue_topology" "gke" {
  name   = "gke"
  preset = "gke"
}

resource "kueue_resource_flavor" "tpu" {
  name          = "v6e"
  labels        = { team = "ci" }
  annotations   = { "example.com/note" = "$${kept} as: text" }
  accelerator   = { type = "tpu-v6e", topology = "2x4" }
  dedicated     = true
  topology_name = kueue_topology.gke.name
  node_labels   = { pool = "first" }
  node_taints   = [{ key = "reserved", value = "", effect = "NoExecute" }]
  tolerations   = [{ key = "spot", operator = "Equal", value = "true", effect = "NoExecute", toleration_seconds = 30 }]
}

resource "kueue_resource_flavor" "cpu" {
  name          = "cpu"
  topology_name = kueue_topology.gke.name
  node_labels   = { pool = "cpu" }
}

resource "kueue_cohort" "this" {
  name         = "team"
  parent       = "company"
  fair_sharing = { weight = 0.5 }
  resource_groups = [{ flavors = [{
    name            = kueue_resource_flavor.cpu.name
    quota           = { cpu = "12000m" }
    borrowing_limit = { cpu = 1000 }
    lending_limit   = { cpu = 20 }
  }] }]
}

resource "kueue_admission_check" "custom" {
  name            = "custom"
  controller_name = "example.com/approval"
  parameters      = { api_group = "example.com", kind = "Approval", name = "strict" }
}

resource "kueue_admission_check" "provisioning" {
  name = "provisioning"
  provisioning_request = {
    name                    = "flex"
    provisioning_class_name = "queued-provisioning.gke.io"
    parameters              = { maxRunDurationSeconds = 600 }
    managed_resources       = ["google.com/tpu"]
    retry_strategy          = { backoff_limit_count = 0, backoff_base_seconds = 5, backoff_max_seconds = 50 }
    pod_set_updates         = { node_selector = [{ key = "request", value_from_provisioning_class_detail = "Name" }] }
    pod_set_merge_policy    = "IdenticalPodTemplates"
  }
}

resource "kueue_cluster_queue" "held" {
  name              = "held"
  cohort            = kueue_cohort.this.name
  stop_policy       = "Hold"
  queueing_strategy = "BestEffortFIFO"
  fair_sharing      = { weight = 2 }
  admission_scope   = { admission_mode = "NoAdmissionFairSharing" }
  namespace_selector = {
    match_labels      = { team = "ci" }
    match_expressions = [{ key = "tier", operator = "In", values = ["a"] }]
  }
  preemption = {
    within_cluster_queue  = "LowerPriority"
    reclaim_within_cohort = "Any"
    borrow_within_cohort  = { policy = "LowerPriority", max_priority_threshold = 100 }
  }
  flavor_fungibility = {
    when_can_borrow  = "TryNextFlavor"
    when_can_preempt = "TryNextFlavor"
    preference       = "PreemptionOverBorrowing"
  }
  admission_checks = [
    { name = kueue_admission_check.custom.name },
    { name = kueue_admission_check.provisioning.name, on_flavors = [kueue_resource_flavor.cpu.name] },
  ]
  concurrent_admission_policy = {
    migration = { mode = "TryPreferredFlavors", constraints = { last_acceptable_flavor_name = "cpu" } }
  }
  resource_groups = [{
    covered_resources = ["memory", "cpu"]
    flavors = [{
      name            = kueue_resource_flavor.cpu.name
      quota           = { cpu = 4 }
      borrowing_limit = { cpu = 2 }
      lending_limit   = { cpu = 1 }
    }]
  }]
}

resource "kueue_cluster_queue" "open" {
  name       = "open"
  namespaces = ["ci", "default"]
  spec_patch = "queueingStrategy: StrictFIFO"
  resource_groups = [{ flavors = [
    { name = kueue_resource_flavor.tpu.name, quota = { (kueue_resource_flavor.tpu.resource_name) = 10000, cpu = "12000m", memory = "1024Mi" } },
    { name = kueue_resource_flavor.cpu.name, quota = { "google.com/tpu" = 0, cpu = 0.5, memory = "10000" } },
  ] }]
}

resource "kueue_local_queue" "this" {
  name             = "main"
  namespace        = "ci"
  create_namespace = true
  cluster_queue    = kueue_cluster_queue.open.name
  stop_policy      = "None"
  fair_sharing     = { weight = "1500m" }
}

resource "kueue_priority_class" "this" {
  name              = "high"
  value             = 750
  description       = "Release jobs."
  preemption_policy = "Never"
}

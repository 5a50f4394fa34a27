resource "kueue_config" "this" {
  version = "0.19.2"
  role_overrides = { manager = { config = yamlencode({
    featureGates = { MultiKueueClusterProfile = true }
    multiKueue = { clusterProfile = { accessProviders = [{
      name       = "lab"
      execConfig = { apiVersion = "client.authentication.k8s.io/v1", command = "/plugins/auth", interactiveMode = "Never" }
    }] } }
  }) } }
}

resource "kueue_multikueue" "this" {
  groups = { v6e-multikueue-dispatch = { workers = ["worker1"], config_name = "v6e-workers" } }
  connections = { worker1 = {
    name            = "tpu-ci-southamerica-west1-a"
    cluster_profile = "tpu-ci-southamerica-west1-a-global"
    user            = "profile-user"
  } }
  depends_on = [kueue_config.this]
}

resource "kueue_resource_flavor" "v6e" {
  name       = "v6e"
  depends_on = [kueue_config.this]
}

resource "kueue_cluster_queue" "this" {
  for_each   = { v6e-1-1x1 = 2, v6e-8-2x4 = 8 }
  name       = each.key
  cohort     = "v6e"
  namespaces = ["buildkite"]
  multikueue = kueue_multikueue.this.checks["v6e-multikueue-dispatch"]
  preemption = { reclaim_within_cohort = "Any", within_cluster_queue = "LowerPriority" }
  resource_groups = [{
    covered_resources = ["google.com/tpu", "cpu", "memory"]
    flavors = [{
      name  = kueue_resource_flavor.v6e.name
      quota = { "google.com/tpu" = each.value, cpu = 10000, memory = "10000Gi" }
    }]
  }]
}

resource "kueue_local_queue" "this" {
  for_each         = kueue_cluster_queue.this
  name             = each.key
  namespace        = "buildkite"
  cluster_queue    = each.value.name
  create_namespace = true
}

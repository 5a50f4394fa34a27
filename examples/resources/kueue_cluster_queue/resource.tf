resource "kueue_resource_flavor" "v6e" {
  name        = "v6e-2x4"
  accelerator = { type = "tpu-v6e", topology = "2x4" }
}

resource "kueue_resource_flavor" "cpu" {
  name = "cpu"
}

resource "kueue_multikueue" "this" {}

resource "kueue_cluster_queue" "v6e" {
  name       = "v6e"
  cohort     = "tpu"
  namespaces = ["ci"]
  multikueue = kueue_multikueue.this.checks["multikueue"]
  preemption = { reclaim_within_cohort = "Any", within_cluster_queue = "LowerPriority" }

  resource_groups = [
    {
      flavors = [{
        name          = kueue_resource_flavor.v6e.name
        quota         = { "google.com/tpu" = 8 }
        cluster_quota = { big-worker = { "google.com/tpu" = 64 } }
      }]
    },
    # In a group of their own, CPU and memory never pin a pod to TPU nodes.
    {
      flavors = [{
        name  = kueue_resource_flavor.cpu.name
        quota = { cpu = 1000, memory = "2Ti" }
      }]
    },
  ]
}

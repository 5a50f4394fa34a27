provider "kueue" {
  fleet    = "tpu7x-serving"
  clusters = var.clusters
}

resource "kueue_manifests" "lws" {
  count = var.lws_manifests == null ? 0 : 1

  name  = "lws"
  files = [var.lws_manifests]
  wait  = true
}

module "fleet" {
  source         = "../../modules/fleet"
  kueue_version  = var.kueue_version
  jobset_version = var.jobset_version
  config         = yamlencode({ integrations = { frameworks = ["batch/job", "leaderworkerset.x-k8s.io/leaderworkerset"] } })
  operators      = var.lws_version == null ? {} : { lws = { version = var.lws_version } }
  depends_on     = [kueue_manifests.lws]
}

module "queue" {
  source     = "../../modules/accelerator-queue"
  fleet      = module.fleet.fleet
  name       = "serving"
  namespaces = ["serving"]

  accelerators = {
    tpu7x = {
      type     = "tpu7x"
      topology = var.topology
      count    = var.replicas
      # The plan compares quota with nodes unless they come on demand. For a pool of fixed size, remove `autoscaled`.
      autoscaled = true
      # Each workload names its own shape.
      pin_topology = false
      node_labels  = var.healthy_only ? { "cloud.google.com/gke-tpu-partition-4x4x4-state" = "HEALTHY" } : {}
    }
  }
}

resource "kueue_topology_selector" "this" {
  count = var.admission_policies ? 1 : 0

  name = "tpu7x-topology"
}

locals {
  queue = module.queue.queue
  slice = local.queue.accelerators["tpu7x"]

  pod = {
    metadata = { annotations = { "cloud.google.com/gke-tpu-slice-topology" = var.topology } }
    spec = {
      nodeSelector = {
        for key, value in local.slice.node_labels :
        key => value if key != "cloud.google.com/gke-tpu-topology" || !var.admission_policies
      }
      containers = [merge(
        { name = "server", image = var.image, resources = { limits = { (local.slice.resource_name) = local.slice.chips_per_host } } },
        var.command == null ? {} : { command = var.command },
      )]
    }
  }

  server = {
    apiVersion = "leaderworkerset.x-k8s.io/v1"
    kind       = "LeaderWorkerSet"
    metadata = {
      name        = "server"
      namespace   = local.queue.namespace
      labels      = { "kueue.x-k8s.io/queue-name" = local.queue.name }
      annotations = local.slice.hosts > 1 ? { "leaderworkerset.sigs.k8s.io/exclusive-topology" = "cloud.google.com/gke-nodepool" } : {}
    }
    spec = {
      replicas = var.replicas
      leaderWorkerTemplate = {
        size           = local.slice.hosts
        restartPolicy  = "RecreateGroupOnPodRestart"
        workerTemplate = local.pod
      }
    }
  }
}

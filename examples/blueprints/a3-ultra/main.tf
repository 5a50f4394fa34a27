provider "kueue" {
  fleet    = "a3-ultra"
  clusters = var.clusters
}

locals {
  multikueue = anytrue([for cluster in var.clusters : try(cluster.role, null) == "manager"])
}

module "fleet" {
  source         = "../../modules/fleet"
  kueue_version  = var.kueue_version
  jobset_version = var.jobset_version
  multikueue     = local.multikueue

  config = yamlencode({
    integrations = { frameworks = ["batch/job"] }
    # Without this gate, every worker that is offered a job preempts for it.
    featureGates = local.multikueue ? { MultiKueueOrchestratedPreemption = true } : {}
  })
}

module "queue" {
  source         = "../../modules/accelerator-queue"
  fleet          = module.fleet.fleet
  name           = "a3-ultra"
  topology_aware = true

  # The plan compares quota with nodes unless they come on demand. For a pool of fixed size, remove `autoscaled`.
  accelerators = { h200 = { type = "nvidia-h200-141gb", gpus_per_node = 8, count = var.nodes, autoscaled = true } }
}

locals {
  nccl_name    = "nccl-${var.nccl_nodes}"
  host_folders = ["gib", "nvidia"]
}

module "nccl_test" {
  source = "../../modules/jobset"
  queue  = module.queue.queue
  name   = local.nccl_name

  jobs = {
    node = {
      accelerator = "h200"
      count       = var.nccl_nodes

      # Failing one subblock, Kueue tries one block, and only then several.
      preferred_topology = "cloud.google.com/gce-topology-subblock"

      annotations = {
        "networking.gke.io/default-interface" = "eth0"
        "networking.gke.io/interfaces" = jsonencode(concat(
          [{ interfaceName = "eth0", network = "default" }],
          [for index, network in var.rdma_networks : { interfaceName = "eth${index + 2}", network = network }],
        ))
      }

      container = {
        image           = var.nccl_image
        command         = ["bash", "-c", file("${path.module}/nccl-test.sh")]
        env             = [{ name = "NODES", value = tostring(var.nccl_nodes) }, { name = "JOBSET", value = local.nccl_name }]
        securityContext = { privileged = true }
        volumeMounts = concat(
          [for name in local.host_folders : { name = name, mountPath = "/usr/local/${name}" }],
          [{ name = "shm", mountPath = "/dev/shm" }],
        )
      }

      pod = {
        volumes = concat(
          [for name in local.host_folders : { name = name, hostPath = { path = "/home/kubernetes/bin/${name}" } }],
          [{ name = "shm", emptyDir = { medium = "Memory", sizeLimit = "250Gi" } }],
        )
      }

      # The first pod runs the test, and the Job stops the others when it succeeds.
      job = { activeDeadlineSeconds = 3600, successPolicy = { rules = [{ succeededIndexes = "0" }] } }
    }
  }
}

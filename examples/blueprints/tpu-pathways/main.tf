provider "kueue" {
  fleet    = "tpu-pathways"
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
  source = "../../modules/accelerator-queue"
  fleet  = module.fleet.fleet
  name   = "pathways"

  # The plan compares quota with nodes unless they come on demand. For a pool of fixed size, remove `autoscaled`.
  accelerators = { tpu = { type = var.tpu.type, topology = var.tpu.topology, count = var.tpu.slices, autoscaled = true } }
}

locals {
  head         = "pathways-head-0-0.pathways"
  scratch      = "--gcs_scratch_location=${var.scratch_location}"
  manager      = "--resource_manager_address=${local.head}:29001"
  host_network = { hostNetwork = true, dnsPolicy = "ClusterFirstWithHostNet" }
  names        = [{ name = "JOBSET_NAME", value = "pathways" }, { name = "PATHWAYS_HEAD", value = local.head }]
}

module "pathways" {
  source = "../../modules/jobset"
  queue  = module.queue.queue
  name   = "pathways"

  jobs = {
    head = {
      container = {
        image     = var.image
        command   = var.command
        resources = { requests = { cpu = "8", memory = "32Gi" } }
        env = concat(local.names, [
          { name = "JAX_PLATFORMS", value = "proxy" },
          { name = "JAX_BACKEND_TARGET", value = "grpc://${local.head}:29000" },
          { name = "XCLOUD_ENVIRONMENT", value = "GCP" },
        ])
      }

      pod = merge(local.host_network, {
        nodeSelector = { "cloud.google.com/gke-nodepool" = var.head_node_pool }
        initContainers = [
          {
            name          = "resource-manager"
            image         = var.pathways_images.server
            restartPolicy = "Always"
            resources     = { requests = { cpu = "4", memory = "8Gi" } }
            args = [
              "--node_type=resource_manager",
              "--server_port=29001",
              "--instance_type=${var.tpu.pathways_name}:${var.tpu.topology}",
              "--instance_count=${var.tpu.slices}",
              local.scratch,
            ]
            env = concat(local.names, [
              { name = "REPLICATED_JOB_NAME", value = "head" },
              { name = "HOST_ADDRESS", value = local.head },
              { name = "TPU_SKIP_MDS_QUERY", value = "true" },
            ])
          },
          {
            name          = "proxy"
            image         = var.pathways_images.proxy
            restartPolicy = "Always"
            resources     = { requests = { cpu = "8", memory = "32Gi" } }
            args          = ["--server_port=29000", local.manager, local.scratch]
          },
        ]
      })
    }

    worker = {
      accelerator = "tpu"
      count       = var.tpu.slices
      pod         = local.host_network
      container = {
        image     = var.pathways_images.server
        args      = ["--server_port=29005", local.manager, local.scratch]
        resources = { requests = { cpu = "4", memory = "16Gi" } }
        env = concat(local.names, [
          { name = "REPLICATED_JOB_NAME", value = "worker" },
          { name = "XCLOUD_ENVIRONMENT", value = "GCP" },
          { name = "MEGASCALE_COORDINATOR_ADDRESS", value = local.head },
          { name = "MEGASCALE_NUM_SLICES", value = tostring(var.tpu.slices) },
          { name = "MEGASCALE_SLICE_ID", valueFrom = { fieldRef = { fieldPath = "metadata.labels['jobset.sigs.k8s.io/job-index']" } } },
        ])
      }
    }
  }

  spec = { successPolicy = { operator = "All", targetReplicatedJobs = ["head"] } }
}

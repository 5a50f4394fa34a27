provider "kueue" {
  fleet    = "tpu-ci"
  clusters = var.clusters
}

module "fleet" {
  source         = "../../modules/fleet"
  kueue_version  = var.kueue_version
  jobset_version = var.jobset_version
  multikueue     = true

  config = yamlencode({
    integrations = { frameworks = ["batch/job"] }
    # Without this gate, every worker that is offered a job preempts for it.
    featureGates = { MultiKueueOrchestratedPreemption = true }
  })

  # Long enough for a node pool to scale up and pull a large image.
  wait_for_pods_ready = { enabled = true, timeout = "3h" }

  role_overrides = {
    manager = {
      config                      = file("${path.module}/manager.yaml")
      patches                     = [templatefile("${path.module}/auth-plugin.yaml.tftpl", { image = var.auth_plugin_image })]
      service_account_annotations = { "iam.gke.io/gcp-service-account" = var.manager_service_account }
    }
  }

  connections = {
    for name, worker in var.workers :
    name => { cluster_profile = coalesce(worker.cluster_profile, name), user = var.manager_service_account }
  }
}

locals {
  pools    = flatten([for name, worker in var.workers : [for pool in worker.pools : merge(pool, { worker = name })]])
  by_shape = { for pool in local.pools : join("-", compact([pool.type, pool.topology, pool.machine_type])) => pool... }
}

module "queues" {
  source     = "../../modules/accelerator-queue"
  fleet      = module.fleet.fleet
  name       = "ci"
  namespaces = ["ci"]
  queues     = { presubmit = 2, nightly = 1 }

  accelerators = {
    for shape, pools in local.by_shape : shape => {
      type         = pools[0].type
      topology     = pools[0].topology
      machine_type = pools[0].machine_type
      count        = 0
      autoscaled   = true
      cluster_counts = {
        for worker, slices in { for pool in pools : pool.worker => pool.slices... } : worker => sum(slices)
      }
    }
  }
}

module "slice_test" {
  source = "../../modules/jobset"
  queue  = module.queues.queues["presubmit"]
  name   = "slice-test"

  jobs = {
    slice = {
      accelerator = var.slice_shape
      container   = { image = var.image, command = ["python", "-c", "import jax; print(jax.device_count())"] }
    }
  }
}

module "benchmark" {
  source = "../../modules/jobset"
  queue  = module.queues.queues["nightly"]
  name   = "benchmark"

  jobs = {
    for job, command in var.benchmark_commands : job => {
      accelerator = job == "client" ? null : var.server_shape
      container = {
        image     = var.image
        command   = command
        env       = [for server in ["prefill", "decode"] : { name = "${upper(server)}_HOST", value = "benchmark-${server}-0-0.benchmark" }]
        resources = { requests = { cpu = "4", memory = "16Gi" } }
      }
    }
  }

  # The servers never exit. They are stopped when the client succeeds.
  spec = { successPolicy = { operator = "All", targetReplicatedJobs = ["client"] } }
}

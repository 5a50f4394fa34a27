# Each design has a flaw, unless `cured` follows the advice of its warning.
variable "cured" { type = bool }

locals {
  gpu       = "nvidia.com/gpu"
  reclaim   = { reclaim_within_cohort = "Any" }
  check     = kueue_multikueue.this.checks["multikueue"]
  big       = kueue_resource_flavor.pool["big"].name
  plain     = kueue_resource_flavor.plain.name
  races     = [for number in range(8) : "race-${number}"]
  replacing = [{ input = "example.com/chip", strategy = "Replace", outputs = { "example.com/credit" = 1 } }]

  # By name: the cohort, the flavor, the GPUs, and whether it reclaims.
  local = {
    reserved = [null, kueue_resource_flavor.reserved.name, 8, false]
    racked   = [null, kueue_resource_flavor.racked[var.cured ? "kubernetes.io/hostname" : "rack"].name, 8, false]
    tainted  = [null, kueue_resource_flavor.tainted.name, 8, false]
    guarded  = [null, kueue_resource_flavor.guarded.name, 8, false]
    greedy   = [null, kueue_resource_flavor.pool["small"].name, var.cured ? 8 : 16, false]
    modest   = [null, kueue_resource_flavor.pool["small"].name, 8, false]
    owner    = ["lending", local.big, 8, var.cured]
    borrower = ["lending", local.big, 0, false]
    lender   = ["ordered", local.big, 8, true]
    half     = [null, local.big, var.cured ? 0 : 0.5, false]
    nested   = [kueue_cohort.department.name, local.big, 0, false]
    circular = [kueue_cohort.ring["north"].name, local.big, 8, false]
  }

  # By queue, its resource groups, each as one flavor and its quota.
  chip     = { "example.com/chip" = 1 }
  one_gpu  = { (local.gpu) = 1 }
  placed   = kueue_resource_flavor.placed["placed"].name
  together = [[local.placed, merge(local.one_gpu, local.chip)]]
  layouts = {
    cured = {
      pinning      = [[local.big, local.one_gpu], [local.plain, { cpu = 1 }]]
      half-placed  = local.together
      twice-placed = local.together
      torn         = [[local.big, local.one_gpu], [local.plain, local.chip]]
    }
    flawed = {
      pinning      = [[local.big, merge(local.one_gpu, { cpu = 1 })]]
      half-placed  = [[local.placed, local.one_gpu], [local.plain, local.chip]]
      twice-placed = [[local.placed, local.one_gpu], [kueue_resource_flavor.placed["also-placed"].name, local.chip]]
      torn         = [[kueue_resource_flavor.pool["spot"].name, local.one_gpu], [local.big, local.chip]]
    }
  }
}

resource "kueue_config" "this" {
  version = "0.19.2"
  config = yamlencode({
    integrations = { frameworks = ["batch/job"] }
    featureGates = { MultiKueueOrchestratedPreemption = var.cured }
    # dispatcher
  })
  cluster_overrides = {
    worker1 = { config = yamlencode({
      integrations               = { frameworks = ["batch/job", "pod", "deployment"] }
      manageJobsWithoutQueueName = true
      managedJobsNamespaceSelector = { matchExpressions = [{
        key      = "kubernetes.io/metadata.name"
        operator = var.cured ? "In" : "NotIn"
        values   = var.cured ? ["ml"] : ["kube-system", "kueue-system"]
      }] }
      resources = {
        transformations         = local.replacing
        excludeResourcePrefixes = var.cured ? [] : ["example.com/chip", "example.com/widget"]
      }
    }) }
    worker2 = { config = var.cured ? "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}" : "{}" }
  }
}

resource "kueue_multikueue" "this" {
  depends_on = [kueue_config.this]
}

resource "kueue_priority_class" "high" {
  name       = "high"
  value      = 9
  depends_on = [kueue_config.this]
}

resource "kueue_resource_flavor" "plain" {
  name       = "plain"
  depends_on = [kueue_config.this]
}

resource "kueue_resource_flavor" "pool" {
  for_each    = toset(["big", "small", "spot"])
  name        = each.key
  node_labels = { pool = each.key }
  depends_on  = [kueue_config.this]
}

resource "kueue_resource_flavor" "reserved" {
  name        = "reserved"
  node_labels = { pool = var.cured ? "reserved" : "reserverd" }
  depends_on  = [kueue_config.this]
}

resource "kueue_topology" "this" {
  for_each   = toset(["kubernetes.io/hostname", "rack"])
  name       = basename(each.key)
  levels     = [each.key]
  depends_on = [kueue_config.this]
}

resource "kueue_resource_flavor" "racked" {
  for_each      = kueue_topology.this
  name          = each.value.name
  node_labels   = { pool = "racked" }
  topology_name = each.value.name
}

resource "kueue_resource_flavor" "placed" {
  for_each      = toset(["placed", "also-placed"])
  name          = each.key
  node_labels   = { pool = "big" }
  topology_name = kueue_topology.this["kubernetes.io/hostname"].name
}

resource "kueue_resource_flavor" "tainted" {
  name        = "tainted"
  node_labels = { pool = "tainted" }
  tolerations = var.cured ? [{ key = "booked", operator = "Exists" }] : null
  depends_on  = [kueue_config.this]
}

resource "kueue_resource_flavor" "guarded" {
  name        = "guarded"
  node_labels = { pool = "big" }
  node_taints = [{ key = "guard", effect = "NoSchedule" }]
  tolerations = var.cured ? null : [{ key = "guard", operator = "Exists" }]
  depends_on  = [kueue_config.this]
}

resource "kueue_cohort" "company" {
  name            = "company"
  workers         = ["worker1"]
  on_manager      = false
  resource_groups = [{ flavors = [{ name = local.big, quota = { (local.gpu) = 8 } }] }]
}

resource "kueue_cohort" "department" {
  name       = "department"
  parent     = var.cured ? "company" : "compnay"
  workers    = ["worker1"]
  on_manager = false
  depends_on = [kueue_config.this]
}

resource "kueue_cohort" "ring" {
  for_each   = { north = "south", south = var.cured ? null : "north" }
  name       = each.key
  parent     = each.value
  workers    = ["worker1"]
  on_manager = false
  depends_on = [kueue_config.this]
}

resource "kueue_cluster_queue" "local" {
  for_each        = local.local
  name            = each.key
  cohort          = each.value[0]
  workers         = ["worker1"]
  on_manager      = false
  preemption      = { reclaim_within_cohort = each.value[3] ? "Any" : "Never" }
  resource_groups = [{ flavors = [{ name = each.value[1], quota = { (local.gpu) = each.value[2] } }] }]
}

resource "kueue_cluster_queue" "counted" {
  for_each = {
    credits = { "example.com/credit" = 1 }
    widgets = { "example.com/widget" = 1 }
    memory  = { memory = var.cured ? "512Mi" : "512m" }
  }
  name            = each.key
  workers         = ["worker1"]
  on_manager      = false
  resource_groups = [{ flavors = [{ name = local.plain, quota = each.value }] }]
}

resource "kueue_cluster_queue" "cpu" {
  for_each   = { gpu-owner = [8, var.cured ? 8 : 0], cpu-owner = [0, 8] }
  name       = each.key
  cohort     = "processors"
  workers    = ["worker1"]
  on_manager = false
  preemption = local.reclaim
  resource_groups = [
    { flavors = [{ name = local.big, quota = { (local.gpu) = each.value[0] } }] },
    { flavors = [{ name = local.plain, quota = { cpu = each.value[1] } }] },
  ]
}

resource "kueue_cluster_queue" "strict" {
  name              = "strict"
  cohort            = "ordered"
  workers           = ["worker1"]
  on_manager        = false
  queueing_strategy = var.cured ? "BestEffortFIFO" : "StrictFIFO"
  resource_groups   = [{ flavors = [{ name = local.big, quota = { (local.gpu) = 0 } }] }]
}

resource "kueue_manifests" "unselected" {
  name       = "unselected"
  workers    = ["worker1"]
  on_manager = false
  yaml       = <<-YAML
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: ClusterQueue
    metadata: {name: unselected}
    spec:
      ${var.cured ? "namespaceSelector: {}" : ""}
      resourceGroups:
      - coveredResources: [${local.gpu}]
        flavors: [{name: ${local.big}, resources: [{name: ${local.gpu}, nominalQuota: 8}]}]
  YAML
}

resource "kueue_local_queue" "worker1" {
  for_each = merge(
    kueue_cluster_queue.local, kueue_cluster_queue.counted, kueue_cluster_queue.cpu,
    { strict = kueue_cluster_queue.strict, unselected = kueue_manifests.unselected },
  )
  name          = each.key
  namespace     = "ml"
  cluster_queue = each.key
  workers       = ["worker1"]
  on_manager    = false
}

resource "kueue_cohort" "fair" {
  name            = "fair"
  workers         = ["worker2"]
  on_manager      = false
  resource_groups = [{ flavors = [{ name = local.big, quota = { (local.gpu) = 8 } }] }]
}

resource "kueue_cluster_queue" "weighted" {
  for_each        = { heavy = 3, light = 1 }
  name            = each.key
  cohort          = kueue_cohort.fair.name
  workers         = ["worker2"]
  on_manager      = false
  fair_sharing    = { weight = each.value }
  preemption      = local.reclaim
  resource_groups = [{ flavors = [{ name = local.big, quota = { (local.gpu) = 0 } }] }]
}

resource "kueue_cluster_queue" "laid_out" {
  for_each        = local.layouts[var.cured ? "cured" : "flawed"]
  name            = each.key
  workers         = ["worker2"]
  on_manager      = false
  resource_groups = [for group in each.value : { flavors = [{ name = group[0], quota = group[1] }] }]
}

resource "kueue_local_queue" "worker2" {
  for_each      = merge(kueue_cluster_queue.weighted, kueue_cluster_queue.laid_out)
  name          = each.key
  namespace     = "ml"
  cluster_queue = each.key
  workers       = ["worker2"]
  on_manager    = false
}

resource "kueue_cluster_queue" "sent" {
  for_each        = { sent = local.check, kept = var.cured ? local.check : null }
  name            = each.key
  cohort          = "dispatched"
  multikueue      = each.value
  resource_groups = [{ flavors = [{ name = local.big, quota = { (local.gpu) = 8 } }] }]
}

resource "kueue_local_queue" "lonely" {
  name          = "lonely"
  namespace     = "ml"
  cluster_queue = kueue_cluster_queue.sent["sent"].name
  workers       = var.cured ? null : []
}

resource "kueue_cluster_queue" "uneven" {
  for_each   = { uneven = 16, even = 8 }
  name       = each.key
  cohort     = "split"
  multikueue = local.check
  preemption = local.reclaim
  resource_groups = [{ flavors = [{
    name                    = local.big
    quota                   = { (local.gpu) = 8 }
    cluster_quota           = { worker1 = { (local.gpu) = each.value } }
    cluster_borrowing_limit = var.cured ? { worker2 = { (local.gpu) = 0 } } : null
  }] }]
}

resource "kueue_cluster_queue" "race" {
  for_each        = toset(local.races)
  name            = each.key
  multikueue      = local.check
  preemption      = { within_cluster_queue = "LowerPriority" }
  resource_groups = [{ flavors = [{ name = local.big, quota = { (local.gpu) = 4 } }] }]
}

resource "kueue_cluster_queue" "flavored" {
  for_each   = { mixed = var.cured ? ["big"] : ["big", "spot"], spot = ["spot"] }
  name       = each.key
  multikueue = local.check
  resource_groups = [{ flavors = [for pool in each.value : {
    name          = kueue_resource_flavor.pool[pool].name
    cluster_quota = { (pool == "big" ? "worker1" : "worker2") = { (local.gpu) = 4 } }
  }] }]
}

resource "kueue_local_queue" "fleet" {
  for_each      = merge(kueue_cluster_queue.sent, kueue_cluster_queue.uneven, kueue_cluster_queue.race, kueue_cluster_queue.flavored)
  name          = each.key
  namespace     = "ml"
  cluster_queue = each.key
}

resource "kueue_resource_flavor" "this" {
  for_each = {
    h100 = { type = "nvidia-h100-80gb", taint = "nvidia.com/gpu", labels = { "cloud.google.com/reservation-name" = var.reservation } }
    spot = { type = "nvidia-h100-80gb", taint = "nvidia.com/gpu", labels = { "cloud.google.com/gke-spot" = "true" } }
    tpu  = { type = "tpu-v6e", taint = "google.com/tpu", labels = {} }
  }

  name        = each.key
  accelerator = { type = each.value.type }
  node_labels = each.value.labels
  tolerations = [{ key = each.value.taint, operator = "Exists", effect = "NoSchedule" }]
  autoscaled  = each.key == "spot"
  depends_on  = [module.fleet]
}

resource "kueue_teams" "acme" {
  name       = "acme"
  multikueue = module.fleet.fleet.multikueue

  pools = [
    { flavor = kueue_resource_flavor.this["h100"].name, resource = "nvidia.com/gpu", capacity = 32, cluster_capacity = { (var.large_worker) = 64 } },
    { flavor = kueue_resource_flavor.this["spot"].name, resource = "nvidia.com/gpu", capacity = 16 },
    { flavor = kueue_resource_flavor.this["tpu"].name, resource = "google.com/tpu", capacity = 16, workers = [var.large_worker] },
  ]
  departments = { research = { weight = 2 }, product = {} }
  teams = {
    vision    = { department = "research", guaranteed = { h100 = 8 }, groups = ["vision@example.com"] }
    nlp       = { department = "research", guaranteed = { h100 = 8 }, maximum = { h100 = 48 }, groups = ["nlp@example.com"] }
    robotics  = { department = "research", guaranteed = { tpu = 16 }, groups = ["robotics@example.com"] }
    ranking   = { department = "product", guaranteed = { h100 = 4 }, groups = ["ranking@example.com"] }
    inference = { department = "product", guaranteed = { h100 = 12 }, borrow = false, lend = false, groups = ["sre@example.com"] }
  }
}

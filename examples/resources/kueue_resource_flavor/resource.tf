# Only pods that tolerate the taint google.com/tpu get this flavor.
resource "kueue_resource_flavor" "v6e" {
  name        = "v6e-2x4"
  accelerator = { type = "tpu-v6e", topology = "2x4" }
  dedicated   = true
}

resource "kueue_resource_flavor" "spot" {
  name        = "spot"
  node_labels = { "cloud.google.com/gke-spot" = "true" }
  tolerations = [{ key = "cloud.google.com/gke-spot", operator = "Exists", effect = "NoSchedule" }]
}

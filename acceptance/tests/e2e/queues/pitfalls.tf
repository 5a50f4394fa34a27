resource "kueue_resource_flavor" "tolerant" {
  name        = "tolerant"
  accelerator = { type = "nvidia-l4" }
  dedicated   = true
  tolerations = [{ key = "nvidia.com/gpu", operator = "Exists" }]
}

resource "kueue_cluster_queue" "pinned" {
  name            = "pinned"
  resource_groups = [{ flavors = [{ name = kueue_resource_flavor.tolerant.name, quota = { cpu = 1, "nvidia.com/gpu" = 1 } }] }]
}

# Its flavors are on the cluster, and not in this configuration.
resource "kueue_cluster_queue" "split" {
  name = "split"
  resource_groups = [
    { flavors = [{ name = "v6e", quota = { "google.com/tpu" = 1 } }] },
    { flavors = [{ name = "by-hand", quota = { cpu = 1 } }] },
  ]
}

locals {
  slice = provider::kueue::tpu_slice("tpu-v6e", "4x4")
}

# 4 hosts of ct6e-standard-4t
output "node_pool" {
  value = "${local.slice.hosts} hosts of ${local.slice.machine_type}"
}

# 1
output "hosts_with_eight_chips" {
  value = provider::kueue::tpu_slice("tpu-v6e", "2x4", "ct6e-standard-8t").hosts
}

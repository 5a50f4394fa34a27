locals {
  queues = {
    for queue in keys(local.weights) : queue => {
      name           = queue
      namespace      = kueue_local_queue.this["${var.namespaces[0]}/${queue}"].namespace
      topology_aware = var.topology_aware
      accelerators   = local.units
    }
  }
}

output "queues" {
  description = "Each queue in the first namespace, as the `jobset` module takes it."
  value       = local.queues
}

output "queue" {
  description = "The only entry of `queues`. Null if there are several."
  value       = try(one(values(local.queues)), null)
}

output "quota" {
  description = "The quota that each queue owns, by cluster, flavor and resource."
  value       = { for name, queue in kueue_cluster_queue.this : name => queue.effective_quota }
}

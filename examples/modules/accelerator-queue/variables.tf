variable "name" {
  description = "Names the queue, or the cohort if there are several, and starts the flavors' names."
  type        = string
}

variable "fleet" {
  description = "The `fleet` module's output. Leave it out where Kueue is installed by other means."
  type        = object({ multikueue = optional(string) })
  default     = {}
}

variable "accelerators" {
  description = "The kinds of accelerator, by a name of your choice. `count` is TPU slices or GPU nodes on each worker."
  # Terraform would drop a misspelt key from a typed object.
  type = any

  validation {
    condition     = try(length(keys(var.accelerators)) > 0 && !contains(keys(var.accelerators), "cpu"), false)
    error_message = "Give a map of at least one accelerator, and do not call it `cpu`: the module makes that flavor."
  }

  validation {
    condition = try(length(setsubtract(
      flatten([for given in var.accelerators : keys(given)]),
      ["type", "count", "cluster_counts", "from_nodes", "autoscaled", "topology", "gpus_per_node", "machine_type", "pin_topology", "node_labels", "arm64"],
    )) == 0, false)
    error_message = "An accelerator's keys are type, count, cluster_counts, from_nodes, autoscaled, topology, gpus_per_node, machine_type, pin_topology, node_labels and arm64."
  }

  validation {
    condition = try(alltrue([
      for given in var.accelerators :
      [try(given.topology, null) != null, try(given.gpus_per_node, null) == null] == [startswith(given.type, "tpu"), startswith(given.type, "tpu")]
    ]), false)
    error_message = "Each accelerator needs a `type`. A TPU also takes `topology`, and a GPU `gpus_per_node`."
  }

  validation {
    condition = try(alltrue(flatten([
      for given in var.accelerators :
      [for count in concat([try(given.from_nodes, null) == true ? 0 : given.count], try(values(given.cluster_counts), [])) : count >= 0 && count % 1 == 0]
    ])), false)
    error_message = "Each accelerator needs a `count`, or `from_nodes = true`. Counts are whole slices or nodes, from 0."
  }

  validation {
    condition = try(alltrue([
      for given in var.accelerators :
      given.gpus_per_node >= 1 && given.gpus_per_node % 1 == 0 if try(given.gpus_per_node, null) != null
    ]), false)
    error_message = "`gpus_per_node` is a whole number from 1."
  }
}

variable "queues" {
  description = "Queue names, each with its weight in the split of the accelerators. Default: one queue, `name`."
  type        = map(number)
  default     = null

  validation {
    condition     = var.queues == null ? true : try(min(values(var.queues)...) >= 0 && sum(values(var.queues)) > 0, false)
    error_message = "No weight may be negative, and at least one must be above 0."
  }
}

variable "namespaces" {
  description = "Where each queue gets a LocalQueue of its own name. Missing namespaces are made."
  type        = list(string)
  default     = ["default"]

  validation {
    condition     = length(var.namespaces) > 0
    error_message = "Give at least one namespace."
  }
}

variable "topology_aware" {
  description = "Whether Kueue places pods by GKE's block, subblock and host. It cannot change: make a second queue under another `name`, and remove this one when its jobs have finished."
  type        = bool
  default     = false
}

variable "host_quota" {
  description = "Each queue's quota of all but chips, on each worker. The default is so high that only chips limit it."
  type        = map(string)
  default     = { cpu = "1M", memory = "10Pi", ephemeral-storage = "10Pi" }
}

variable "clusters" {
  description = "The provider's `clusters` map: a manager, and an entry for each of `workers`."
  type        = any
}

variable "kueue_version" {
  description = "The Kueue release for every cluster."
  type        = string
  default     = "0.19.2"
}

variable "jobset_version" {
  description = "The JobSet release for every cluster."
  type        = string
  default     = "0.12.0"
}

variable "workers" {
  description = "Each worker's TPU node pools, and its ClusterProfile if that has another name. `slices` is for a pool of single-host slices."
  type = map(object({
    cluster_profile = optional(string)
    pools = map(object({
      type         = string
      topology     = string
      machine_type = optional(string)
      slices       = optional(number, 1)
    }))
  }))

  validation {
    condition     = toset(keys(var.workers)) == toset([for name, cluster in var.clusters : name if try(cluster.role, null) != "manager"])
    error_message = "`workers` must name exactly the workers in `clusters`."
  }
}

variable "manager_service_account" {
  description = "The email address of the Google service account as which the manager's Kueue reaches the workers."
  type        = string
}

variable "auth_plugin_image" {
  description = "An image of the Google Cloud CLI, from which the manager's pod copies `gke-gcloud-auth-plugin`."
  type        = string
  default     = "gcr.io/google.com/cloudsdktool/google-cloud-cli:584.0.0"
}

variable "image" {
  description = "The image under test, with JAX for TPUs and the benchmark's programs."
  type        = string
}

variable "slice_shape" {
  description = "The pools for the multi-host test, as `<type>-<topology>`, then `-<machine_type>` if they name one."
  type        = string
  default     = "tpu-v6e-4x4"
}

variable "server_shape" {
  description = "The pools for the benchmark's servers, written in the same way."
  type        = string
  default     = "tpu-v6e-2x2"
}

variable "benchmark_commands" {
  description = "What the two servers and the client run. Each gets PREFILL_HOST and DECODE_HOST."
  type        = object({ prefill = list(string), decode = list(string), client = list(string) })
}

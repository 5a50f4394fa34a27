variable "kueue_version" {
  description = "The Kueue release for every cluster."
  type        = string
}

variable "jobset_version" {
  description = "The JobSet release for every cluster."
  type        = string
}

variable "multikueue" {
  description = "Whether to connect the manager to every worker. The provider's `clusters` must then have a manager."
  type        = bool
  default     = false
}

variable "config" {
  description = "Kueue's Configuration as YAML, laid over the release's. JobSet is always added to the frameworks."
  type        = string
  default     = "integrations: {frameworks: [batch/job]}"
}

# These are `any` because Terraform drops a misspelt key from a typed object, and the provider reports it.

variable "wait_for_pods_ready" {
  description = "As in `kueue_config`."
  type        = any
  default     = null
}

variable "role_overrides" {
  description = "As in `kueue_config`."
  type        = any
  default     = null
}

variable "cluster_overrides" {
  description = "As in `kueue_config`."
  type        = any
  default     = null
}

variable "connections" {
  description = "As in `kueue_multikueue`. By default the provider makes a token on each worker."
  type        = any
  default     = null

  validation {
    condition     = var.connections == null || var.multikueue
    error_message = "`connections` does nothing without `multikueue = true`."
  }
}

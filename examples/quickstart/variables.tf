variable "clusters" {
  description = "The fleet, as the provider's `clusters` map: how to reach each cluster, and which is the manager."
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

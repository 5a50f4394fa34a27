variable "clusters" {
  description = "The provider's `clusters` map. With a manager in it, jobs are dispatched by MultiKueue."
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

variable "large_worker" {
  description = "The worker that has the TPUs, and 64 reserved GPUs where the others have 32."
  type        = string
}

variable "reservation" {
  description = "The Compute Engine reservation of the reserved GPUs."
  type        = string
}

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

variable "tpu" {
  description = "The multi-host slices on each worker. Each is a node pool."
  type        = object({ type = string, topology = string, slices = number })
  default     = { type = "tpu-v6e", topology = "4x4", slices = 2 }
}

variable "priorities" {
  description = "The priority classes and their values."
  type        = map(number)
  default     = { low = 250, medium = 500, high = 750 }
}

variable "image" {
  description = "An image with JAX for TPUs."
  type        = string
}

variable "command" {
  description = "What each host runs."
  type        = list(string)
  default     = ["python", "-c", "import jax, time; print(jax.device_count()); time.sleep(600)"]
}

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

variable "nodes" {
  description = "The `a3-ultragpu-8g` nodes on each worker."
  type        = number
  default     = 4
}

variable "nccl_nodes" {
  description = "The nodes that the NCCL test spans, from 1."
  type        = number
  default     = 2

  validation {
    condition     = var.nccl_nodes <= var.nodes
    error_message = "A test on more than `nodes` nodes would never be admitted."
  }
}

variable "nccl_image" {
  description = "Google's NCCL diagnostic image, at the version of the gIB plugin on the nodes."
  type        = string
  default     = "us-docker.pkg.dev/gce-ai-infra/gpudirect-gib/nccl-plugin-gib-diagnostic:v1.1.0"
}

variable "rdma_networks" {
  description = "The GKE Network of each RDMA interface, in order."
  type        = list(string)
  default     = ["rdma-0", "rdma-1", "rdma-2", "rdma-3", "rdma-4", "rdma-5", "rdma-6", "rdma-7"]
}

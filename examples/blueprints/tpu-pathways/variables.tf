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
  description = "The slices on each worker. `pathways_name` is the generation as Pathways spells it."
  type        = object({ type = string, pathways_name = string, topology = string, slices = number })
  default     = { type = "tpu-v6e", pathways_name = "tpuv6e", topology = "4x4", slices = 2 }
}

variable "head_node_pool" {
  description = "The CPU node pool for the head pod."
  type        = string
  default     = "cpu-np"
}

variable "scratch_location" {
  description = "A `gs://` folder that Pathways may write to."
  type        = string
}

variable "image" {
  description = "The image of the JAX program, with `pathwaysutils`."
  type        = string
}

variable "command" {
  description = "The JAX program."
  type        = list(string)
  default     = ["python", "-c", "import jax, pathwaysutils; pathwaysutils.initialize(); print(jax.device_count())"]
}

variable "pathways_images" {
  description = "Pathways' own images. Choose the tags that match the program's JAX."
  type        = object({ server = string, proxy = string })
  default = {
    server = "us-docker.pkg.dev/cloud-tpu-v2-images/pathways/server:latest"
    proxy  = "us-docker.pkg.dev/cloud-tpu-v2-images/pathways/proxy_server:latest"
  }
}

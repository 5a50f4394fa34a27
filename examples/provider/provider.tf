terraform {
  required_providers {
    kueue = { source = "terraform.local/kueue/kueue" }
  }
}

variable "workers" {
  description = "GKE clusters, by name."
  type        = map(object({ endpoint = string, ca_base64 = string }))
}

provider "kueue" {
  fleet = "tpu-ci"
  clusters = merge(
    { manager = { role = "manager", config_path = "~/.kube/config", config_context = "manager" } },
    { for name, worker in var.workers : name => {
      host                   = "https://${worker.endpoint}"
      cluster_ca_certificate = base64decode(worker.ca_base64)
      exec                   = { api_version = "client.authentication.k8s.io/v1beta1", command = "gke-gcloud-auth-plugin" }
    } },
  )
}

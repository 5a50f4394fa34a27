resource "kueue_jobset_install" "this" {
  version = "0.12.0"

  resources = { limits = { memory = "8Gi" } }
}

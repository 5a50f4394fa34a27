resource "kueue_local_queue" "v6e" {
  name             = "v6e"
  namespace        = "ci"
  cluster_queue    = "v6e"
  create_namespace = true
}

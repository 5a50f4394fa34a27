resource "kueue_manifests" "queues" {
  name       = "queues"
  yaml       = file("queues.yaml")
  wait       = true
  depends_on = [kueue_config.this]
}

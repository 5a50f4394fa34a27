resource "kueue_priority_class" "high" {
  name        = "high"
  value       = 750
  description = "Release jobs."
}

# Orders workloads in Kueue, and is not seen by pods.
resource "kueue_priority_class" "backfill" {
  name         = "backfill"
  value        = 10
  pod_priority = false
}

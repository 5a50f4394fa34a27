output "server" {
  description = "A LeaderWorkerSet with a slice for each replica."
  value       = yamlencode(local.server)
}

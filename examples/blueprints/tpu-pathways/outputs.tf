output "pathways" {
  description = "A JobSet of a CPU-only head and a worker on every TPU host."
  value       = module.pathways.yaml
}

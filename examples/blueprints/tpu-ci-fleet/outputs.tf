output "slice_test" {
  description = "A JobSet on one multi-host slice."
  value       = module.slice_test.yaml
}

output "benchmark" {
  description = "A JobSet of a prefill server, a decode server and a client."
  value       = module.benchmark.yaml
}

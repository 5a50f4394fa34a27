output "nccl_test" {
  description = "A JobSet that measures all-gather on `nccl_nodes` nodes."
  value       = module.nccl_test.yaml
}

output "slices" {
  description = "A JobSet on one slice, for each priority."
  value       = { for priority, slice in module.slice : priority => slice.yaml }
}

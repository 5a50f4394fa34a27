output "manifest" {
  description = "The JobSet, as an object."
  value       = local.manifest
}

output "yaml" {
  description = "The JobSet, for `kubectl create -f -`."
  value       = yamlencode(local.manifest)
}

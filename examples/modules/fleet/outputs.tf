output "fleet" {
  description = "For `accelerator-queue`. What refers to it is made after Kueue and destroyed before it."
  value       = { multikueue = one(kueue_multikueue.this[*].checks["multikueue"]) }
  depends_on  = [kueue_config.this]
}

output "effective_config" {
  description = "Kueue's merged Configuration, by role."
  value       = kueue_config.this.effective_config
}

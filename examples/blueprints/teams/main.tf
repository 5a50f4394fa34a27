provider "kueue" {
  fleet    = "acme"
  clusters = var.clusters
}

module "fleet" {
  source         = "../../modules/fleet"
  kueue_version  = var.kueue_version
  jobset_version = var.jobset_version
  multikueue     = anytrue([for cluster in var.clusters : try(cluster.role, null) == "manager"])

  config = yamlencode({
    integrations = { frameworks = ["batch/job"] }
    # Weights count only under fair sharing.
    fairSharing = { preemptionStrategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"] }
    # A job that reclaims then preempts on one worker at a time, and not on all.
    featureGates = { MultiKueueOrchestratedPreemption = true }
  })
}

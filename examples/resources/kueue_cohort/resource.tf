resource "kueue_resource_flavor" "h200" {
  name        = "h200"
  accelerator = { type = "nvidia-h200-141gb" }
}

# Queues with cohort = "research" share 16 more GPUs on each worker.
resource "kueue_cohort" "research" {
  name         = "research"
  parent       = "company"
  fair_sharing = { weight = 2 }

  resource_groups = [{
    flavors = [{
      name            = kueue_resource_flavor.h200.name
      quota           = { "nvidia.com/gpu" = 16 }
      borrowing_limit = { "nvidia.com/gpu" = 32 }
    }]
  }]
}

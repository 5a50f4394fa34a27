resource "kueue_teams" "acme" {
  name       = "acme"
  multikueue = kueue_multikueue.this.checks["multikueue"]

  pools = [ # in the order in which jobs try them
    { flavor = kueue_resource_flavor.h100.name, resource = "nvidia.com/gpu", capacity = 32, cluster_capacity = { east = 64 } },
    { flavor = kueue_resource_flavor.spot.name, resource = "nvidia.com/gpu", capacity = 16 },
  ]
  departments = { research = { weight = 2 } }
  teams = {
    vision    = { department = "research", guaranteed = { h100 = 8 }, groups = ["vision@example.com"] }
    nlp       = { department = "research", guaranteed = { h100 = 8 }, cluster_guaranteed = { east = { h100 = 24 } }, maximum = { h100 = 48 } }
    inference = { guaranteed = { h100 = 16 }, borrow = false, lend = false }
  }
}

resource "kueue_jobset_install" "this" {
  version = "0.12.0"
}

resource "kueue_config" "this" {
  version = "0.19.2"
  jobset  = kueue_jobset_install.this.version

  config = <<-YAML
    integrations:
      frameworks: [batch/job]
  YAML

  wait_for_pods_ready = { enabled = true, timeout = "3h" }

  role_overrides = {
    manager = {
      config   = yamlencode({ multiKueue = { workerLostTimeout = "30m" } })
      replicas = 2
    }
  }

  cluster_overrides = {
    big-worker = { resources = { limits = { memory = "8Gi" } } }
  }
}

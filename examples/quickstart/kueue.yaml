# Merged over the release's own Configuration, on every cluster.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
integrations:
  frameworks:
    - batch/job
waitForPodsReady:
  timeout: 10m

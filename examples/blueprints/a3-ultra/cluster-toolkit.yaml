# Adds Kueue, JobSet and the queue to an A3 Ultra cluster. Run gcluster from the root of this repository.
blueprint_name: a3-ultra-queue

vars:
  deployment_name: a3-ultra-queue
  kubeconfig: ~/.kube/config
  context: CONTEXT
  nodes: 4

# This replaces the Toolkit's default providers. List google and google-beta too if you add modules that use them.
terraform_providers:
  kueue:
    source: terraform.local/kueue/kueue
    version: ">= 0.1.0"
    configuration:
      fleet: a3-ultra
      clusters:
        main:
          config_path: $(vars.kubeconfig)
          config_context: $(vars.context)

deployment_groups:
  - group: queue
    modules:
      - id: fleet
        source: ./examples/modules/fleet
        settings:
          kueue_version: 0.19.2
          jobset_version: 0.12.0

      - id: queue
        source: ./examples/modules/accelerator-queue
        use: [fleet]
        settings:
          name: a3-ultra
          topology_aware: true
          accelerators:
            h200:
              type: nvidia-h200-141gb
              gpus_per_node: 8
              autoscaled: true
              count: $(vars.nodes)

      - id: gpu_check
        source: ./examples/modules/jobset
        use: [queue]
        settings:
          name: gpu-check
          jobs:
            node:
              accelerator: h200
              count: $(vars.nodes)
              container:
                image: nvidia/cuda:11.0.3-runtime-ubuntu20.04
                command: [nvidia-smi]
        outputs: [yaml]

# The id is `name`. The next apply rewrites the policy from the configuration.
terraform import kueue_topology_selector.tpu7x tpu7x-topology

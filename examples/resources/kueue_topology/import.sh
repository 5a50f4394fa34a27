# The id is the Topology's name.
terraform import kueue_topology.gke gke-default

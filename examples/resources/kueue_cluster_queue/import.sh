# The id is the ClusterQueue's name.
terraform import kueue_cluster_queue.v6e v6e

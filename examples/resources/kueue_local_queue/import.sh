# The id is the LocalQueue's namespace and name.
terraform import kueue_local_queue.v6e ci/v6e

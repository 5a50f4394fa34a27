# The id is `name`. The next apply takes over the objects that `yaml` names.
terraform import kueue_manifests.queues queues

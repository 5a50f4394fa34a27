# The id is the name of the fleet.
terraform import kueue_jobset_install.this tpu-ci

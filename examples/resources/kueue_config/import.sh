# The id is the name of the fleet.
terraform import kueue_config.this tpu-ci

# The id is the name of the fleet.
terraform import kueue_multikueue.this tpu-ci

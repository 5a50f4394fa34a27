# The id is the flavor's name.
terraform import kueue_resource_flavor.v6e v6e-2x4

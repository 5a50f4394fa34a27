# The id is the WorkloadPriorityClass's name.
terraform import kueue_priority_class.high high

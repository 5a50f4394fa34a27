# The id is the Cohort's name.
terraform import kueue_cohort.research research

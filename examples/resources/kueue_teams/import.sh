# The id is `name`. The next apply takes over the queues and cohorts that the configuration names.
terraform import kueue_teams.acme acme

//! A Terraform provider for Kueue and JobSet on fleets of clusters.

resource "kueue_multikueue" "this" {
  groups = {
    us     = { workers = ["us-east", "us-west"] }
    europe = { workers = ["europe-west"] }
  }

  # The manager reaches this worker on its private address.
  connections = {
    us-west = { host = "https://10.20.0.2" }
  }

  rotation   = "2026-Q4"
  depends_on = [kueue_config.this]
}

resource "kueue_topology" "gke" {
  name   = "gke-default"
  preset = "gke"
}

resource "kueue_topology" "racks" {
  name   = "racks"
  levels = ["example.com/rack", "kubernetes.io/hostname"]
}

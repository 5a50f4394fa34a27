resource "kueue_topology_selector" "tpu7x" {
  name         = "tpu7x-topology"
  accelerators = ["tpu7x"]
}

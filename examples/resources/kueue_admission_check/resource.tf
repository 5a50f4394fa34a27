resource "kueue_admission_check" "flex_start" {
  name = "dws-prov"

  provisioning_request = {
    provisioning_class_name = "queued-provisioning.gke.io"
    managed_resources       = ["nvidia.com/gpu"]
  }
}

resource "kueue_admission_check" "slice" {
  name            = "slice"
  controller_name = "accelerator.gke.io/slice"
  on_manager      = false
}

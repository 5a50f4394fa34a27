terraform {
  required_version = ">= 1.9"

  required_providers {
    kueue = {
      source  = "terraform.local/kueue/kueue"
      version = ">= 0.3.0"
    }
  }
}

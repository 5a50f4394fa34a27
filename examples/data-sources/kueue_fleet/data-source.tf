check "fleet" {
  data "kueue_fleet" "this" {}

  assert {
    condition     = data.kueue_fleet.this.consistent
    error_message = join("\n", data.kueue_fleet.this.problems)
  }
}

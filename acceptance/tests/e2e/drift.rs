//! What other people, controllers and platforms do to the provider's objects.

mod by_hand;
mod controllers;
mod platforms;
mod random;

use acceptance::prelude::*;

use crate::common::*;

pub fn tests() -> Vec<Test> {
    vec![
        Test::new(hand_edits_are_reported_and_one_apply_mends_them, Needs::one().upstream().local()),
        Test::new(platforms_and_controllers_never_keep_the_plan_from_being_empty, Needs::one().small_release().audit()),
    ]
}

fn hand_edits_are_reported_and_one_apply_mends_them(lab: &Lab) -> Result<()> {
    let objects = format!(
        "resource \"kueue_manifests\" \"objects\" {{\nname = \"objects\"\nfiles = [\"objects.yaml\"]\ndepends_on = [{KUEUE}]\n}}\n"
    );
    let priority = format!(
        "resource \"kueue_priority_class\" \"this\" {{\nname = \"high\"\nvalue = 10\ndepends_on = [{KUEUE}]\n}}\n"
    );
    // Neither install waits for the other, since an edit may have broken either one's webhook.
    let jobset = "resource \"kueue_jobset_install\" \"this\" { version = \"0.12.0\" }\n";
    let tf = lab.terraform(&[jobset, &kueue(""), &flavor(""), &queues(""), &priority, &objects].concat())?;
    tf.write("objects.yaml", include_str!("drift/objects.yaml"))?;
    tf.apply()?.expect_no_warnings()?;
    by_hand::added_fields_are_drift(&lab["worker1"], &tf)?;
    by_hand::labels_restarts_and_holds_are_not(&lab["worker1"], &tf)?;
    by_hand::the_guides_recipes_pass_until_there_is_drift(lab, &tf)?;
    random::edits_are_mended_or_documented(lab, &tf)
}

fn platforms_and_controllers_never_keep_the_plan_from_being_empty(lab: &Lab) -> Result<()> {
    let tf = lab.terraform(&installs(""))?;
    tf.apply()?;
    platforms::their_changes_need_no_setting(lab, &tf)?;
    platforms::a_value_rewritten_at_admission_is_warned_of(&lab["worker1"], &tf)?;
    platforms::a_field_that_admission_adds_to_a_queue_is_warned_of(&lab["worker1"], &tf)?;
    controllers::a_field_that_comes_back_can_be_ignored(&lab["worker1"], &tf)
}

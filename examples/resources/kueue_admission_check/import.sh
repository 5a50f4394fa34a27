# The id is the AdmissionCheck's name.
terraform import kueue_admission_check.flex_start dws-prov

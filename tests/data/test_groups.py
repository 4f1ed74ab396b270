import numpy as np
import pandas as pd

from capkit.data.groups import joined_groups, patient_groups


def test_a_chain_of_labels_and_pairs_is_one_group_named_by_its_first_row():
    by_patient, by_copy = list("abacdd"), [0, 1, 2, 2, 4, 5]
    assert joined_groups(by_patient).tolist() == [0, 1, 0, 3, 4, 4]
    assert joined_groups(by_patient, by_copy).tolist() == [0, 1, 0, 0, 4, 4]
    assert joined_groups(by_patient, by_copy, pairs=[(5, 1)]).tolist() == [0, 1, 0, 0, 1, 1]


def test_rows_count_by_position_and_a_missing_label_joins_none():
    labels = pd.Series(["a", None, np.nan, "a"], index=[9, 7, 7, 2])
    assert joined_groups(labels).tolist() == [0, 1, 2, 0]


def test_a_copy_joins_two_patients_and_unknown_patients_stay_apart():
    table = pd.DataFrame({"patient": ["p", "", "q", None, "", "q"]})
    assert patient_groups(table, [0, 1, 2, 3, 4, 0]).tolist() == [0, 1, 0, 3, 4, 0]

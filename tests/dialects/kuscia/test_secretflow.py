import pytest

from hanse.dialects.kuscia.secretflow import component_names

PSI = ("data_prep/psi:1.0.0", "data_prep/psi", "psi")


@pytest.mark.parametrize(
    ("call", "names"),
    [
        ('"comp_id": "data_prep/psi:1.0.0"', PSI),
        ('"compId": "data_prep/psi:1.0.0"', PSI),
        ('"domain": "data_prep", "name": "psi", "version": "1.0.0"', PSI),
        ('"comp_id": "data_prep/psi:1.0.0", "compId": "io/write_data:1.0.0"', ()),
        (r'"comp_id": "data_prep/psi:1.0.0", "comp\u0049d": "io/write_data:1.0.0"', ()),
        ('"comp_id": "data_prep/psi:1.0.0", "domain": "io", "name": "write_data"', ()),
        ("", ()),
    ],
)
def test_a_config_that_names_two_components_passes_for_neither(call, names):
    assert component_names(f'{{"sf_node_eval_param": {{{call}}}}}') == names

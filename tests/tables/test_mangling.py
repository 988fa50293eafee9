import pyarrow as pa
import pytest

from hanse.tables.mangling import Mangling


def warnings_for(*batches, keys=False):
    mangling = Mangling(keys)
    for values in batches:
        mangling.see(pa.record_batch({"id": pa.array(values, pa.string())}))
    return mangling.warnings()


def test_rounded_ids_are_counted_across_batches_and_never_quoted():
    (warning,) = warnings_for(["1", None], ["2", "4.40101E+17"], ["4,40102E+17"])
    assert warning.startswith('column "id" has 2 values (first in row 4) like 1.23457E+17')
    assert "4010" not in warning


@pytest.mark.parametrize(
    ("values", "sign"),
    [
        (["110101199003074000", "110101199003075000"], "only zeros after 15 digits"),
        (['="007"'], "written as formulas"),
        (["JosÃ©"], "a wrong encoding"),
        (["13800138000.0"], "like 123.0"),
        (["42.0000000000"], "like 123.0"),  # Oracle's NUMBER, exported by Spark
        (["'007"], "apostrophes"),
        (["`11010119900307451X"], "apostrophes"),
        (["1980-01-31 00:00:00"], "does not match 2024-01-31"),
        (["NULL", "\\N", "#N/A", "--", "(2 rows affected)"], "5 values (first in row 1) like NULL"),
    ],
)
def test_spoiled_keys_are_noticed(values, sign):
    (warning,) = warnings_for(values, keys=True)
    assert sign in warning


def test_sound_values_get_no_warning():
    assert warnings_for([str(110101199003074000 + i) for i in range(3000)], ["1.5e-3", "2.0", "SÃO PAULO", "1E5"]) == []

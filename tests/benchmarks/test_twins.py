import hil
from benchmarks.twins import taught_by


def test_each_twin_is_taught_under_its_own_name(measured):
    library = taught_by([("lamp", hil.fit(measured / "switching/halogen_2-take1.npz"))], seed=1)
    assert library.appliances == ("lamp",)
    assert 100 < library.examples[0].watts < 125

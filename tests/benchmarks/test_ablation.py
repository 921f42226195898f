import hil
from benchmarks import ablation
from benchmarks.waveform_data import Waveforms
from hil.nilm.detect import parameters


def test_a_rule_is_off_for_its_own_row_only():
    before, rules = parameters.PARAMETERS, {parameters: {"least_watts": 50}}
    table = ablation.detector(hil.load("detector_alone"), [], Waveforms([], [], {}), [], rules)
    (nothing, missed, *_), (rule, more, *_) = table.rows
    assert (nothing, missed, rule) == ("Nothing", "0", "`least_watts`") and int(more) > 0
    assert parameters.PARAMETERS is before


def test_every_rule_names_a_parameter():
    for module, values in (ablation.DETECTOR | ablation.IDENTIFIER | ablation.DISAGGREGATOR).items():
        assert set(values) <= set(vars(module.PARAMETERS))

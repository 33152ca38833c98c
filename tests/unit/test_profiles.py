import pytest

import jupyter_condor as jc
from jupyter_condor.kernels.profiles import Profile
from jupyter_condor.kernels.questions import unit_questions


@pytest.mark.parametrize(
    ("choices", "meanings"),
    [
        ({"memory": "4", "time": 8}, [[4096, 4], [8 * 3600, 8 * 60, 8]]),
        ({"memory": " 0.5 "}, [[512, 1]]),
        ({"memory": "4MB", "time": "8s"}, []),
        ({"memory": 512, "time": "3600"}, []),
        ({"time": None}, []),
    ],
)
def test_a_small_number_with_no_unit_is_questioned(choices, meanings):
    assert [
        [getattr(Profile.of(**{each.field: answer}), each.field) for answer in each.answers]
        for each in unit_questions(choices)
    ] == meanings


def test_the_words_that_the_dialog_suggests():
    assert Profile.of(memory="default", time="none", image="Default") == Profile.of()
    assert Profile.of(time="None", image="None") == Profile.of(image="none")
    with pytest.raises(jc.InvalidInput, match=r"(?s)1\.5 CPUs.*whole number"):
        Profile.of(cpus=1.5)

import pickle

import pytest

from mine_prs.pipeline.errors import StepError


@pytest.mark.parametrize("lead", ["\t", "    ", "[error] \t"])
def test_a_long_stack_does_not_push_its_cause_out_of_the_log(lead):
    frames = [f"{lead}at a.B.call{at}(B.java:1)" for at in range(80)]
    error = StepError("It failed.", "\n".join(["No such plugin", *frames]))
    assert error.log.splitlines() == ["No such plugin", *frames[:2]]
    assert pickle.loads(pickle.dumps(error)).log == error.log

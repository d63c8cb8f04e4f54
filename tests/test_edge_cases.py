"""Small inputs for kinds of fault that users have reported in other pooling libraries."""

import builtins
import json
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, assert_equal

import numba_pool as npl

CASES = json.loads(Path(__file__).with_name("edge_cases.json").read_text())


def array(described, copies):
    data = np.array([float(number) for number in described["data"]])
    elements = np.resize(data, described["shape"]).astype(described["dtype"])
    return np.repeat(elements, copies, axis=-1)


@pytest.mark.parametrize("case", CASES, ids=[case["what"] for case in CASES])
def test_edge_case(run_each, case):
    operator, is_across_channels = getattr(npl, case["call"]), "response" in case["call"]
    for copies in [1] if is_across_channels else [1, 19, 64]:
        arguments = [array(a, copies) if isinstance(a, dict) else a for a in case["args"]]
        if "raises" in case:
            with pytest.raises(getattr(builtins, case["raises"])):
                run_each(operator, *arguments, **case["kwargs"])
            continue
        result = run_each(operator, *arguments, **case["kwargs"])
        expected = array(case["expect"], copies)
        if is_across_channels or case["call"] == "lp_pool_grad":
            assert_close(result, expected.astype(float), abs(expected))
        else:
            assert_equal(result, expected)

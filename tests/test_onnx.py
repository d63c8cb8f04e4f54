"""ONNX's own node tests, from the onnx package."""

import functools
import importlib

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node

import numba_pool as npl

MODULES = ["maxpool", "averagepool", "lppool", "globalaveragepool", "globalmaxpool", "lrn"]
# This one counts ceil overhang in the divisor. ONNX Runtime does not, and neither do we.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@functools.cache
def node_tests(module):
    before = len(node._NodeTestCases)
    np.random.seed(0)
    importlib.import_module(f"{node.__name__}.{module}")
    return [case for case in node._NodeTestCases[before:] if case.name != DISPUTED]


def translated(operator, given):
    """Our function for an ONNX node, with its arguments."""
    if operator == "LRN":
        return npl.local_response_norm, given
    if operator.startswith("Global"):
        return npl.global_max_pool if "Max" in operator else npl.global_avg_pool, {}
    rank = len(given["kernel_shape"])
    pads = given.get("pads", [0] * 2 * rank)
    automatic = {b"SAME_UPPER": "same", b"SAME_LOWER": "same_lower"}.get(given.get("auto_pad"))
    arguments = {
        "window": given["kernel_shape"],
        "stride": given.get("strides", 1),
        "padding": automatic or list(zip(pads[:rank], pads[rank:], strict=True)),
        "dilation": given.get("dilations", 1),
        "ceil_mode": given.get("ceil_mode", 0),
    }
    if operator == "AveragePool":
        return npl.avg_pool, arguments | {"count_include_pad": given.get("count_include_pad", 0)}
    if operator == "LpPool":
        return npl.lp_pool, arguments | {"p": given.get("p", 2)}
    return npl.max_pool, arguments


@pytest.mark.parametrize("module", MODULES)
def test_node_tests(run, module):
    assert node_tests(module)
    for case in node_tests(module):
        ((x,), expected), (step,) = case.data_sets[0], case.model.graph.node
        given = {a.name: onnx.helper.get_attribute_value(a) for a in step.attribute}
        function, arguments = translated(step.op_type, given)
        y = run(function, x, **arguments, layout="channels_first")
        np.testing.assert_allclose(y, expected[0], case.rtol, 1e-6, err_msg=case.name)
        if len(expected) == 2:
            _, indices = run(function, x, **arguments, layout="channels_first", return_indices=True)
            order = "F" if given.get("storage_order") else "C"
            position = np.unravel_index(indices, x.shape[2:])
            assert (np.ravel_multi_index(position, x.shape[2:], order=order) == expected[1]).all()

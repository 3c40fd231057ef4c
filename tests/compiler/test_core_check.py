import pytest

from tests.checks.test_result import SENSORS, around, flat, said


@pytest.mark.parametrize(("image", "rejected"), [("1_4_1", True), ("1_1_4", False), ("2_2_1", False), ("4_1_1", False)])
def test_the_image_shape_that_barracuda_misreads_is_outside_the_core(image, rejected):
    model = around(f"a = Reshape(obs_0, im1_{image}) t = Tanh(a)" + flat(4))
    assert ("one channel of one column" in said(model, SENSORS)) == rejected

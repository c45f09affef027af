import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

from postharvest.model.kernel import closeness


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_closeness_is_the_gaussian_kernel_in_the_precision_of_the_points(precision):
    points, landmarks = np.split(np.random.default_rng(0).random((12, 5)), [3])
    close = closeness(points.astype(precision), landmarks)
    assert close.dtype == precision
    np.testing.assert_allclose(
        close, rbf_kernel(points, landmarks, gamma=1), rtol=50 * np.finfo(precision).eps
    )

import pytest
import torch

from plurule_spark.models.linear import use_onednn


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(24,), (1, 24), (3, 70, 24), (2, 3, 5, 24)])
def test_a_network_gives_the_same_numbers_with_onednn(shape, dtype):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(24, 50), torch.nn.Linear(50, 7, bias=False)).to(dtype)
    scattered = torch.randn(*shape, 2, dtype=dtype)[..., 0]
    with torch.inference_mode():
        expected = network(scattered)
        use_onednn(network)
        for _ in range(2):  # the first call reorders the weights
            torch.testing.assert_close(network(scattered), expected)

"""Linear layers that use oneDNN on a CPU.

torch multiplies float32 matrices with MKL, which runs at less than half of oneDNN's speed on AMD's processors.
"""

import torch

TYPICAL_ROWS = 64  # oneDNN chooses the weights' order in memory for an input of this size


class OneDnnLinear(torch.nn.Linear):
    weight: torch.nn.Parameter

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        # These are the operations that torch.compile uses for this layer. They have no gradient.
        if not self.weight.is_mkldnn:
            # Not sooner: some models never call a layer, and read its weight themselves.
            packed = torch.ops.mkldnn._reorder_linear_weight(self.weight, TYPICAL_ROWS)
            self.weight = torch.nn.Parameter(packed, requires_grad=False)
        output: torch.Tensor = torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        return output


def use_onednn(network: torch.nn.Module) -> None:
    """Switch the float32 linear layers of a network on a CPU to oneDNN. The network can then not be trained."""
    if not (torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()):
        return
    for layer in network.modules():
        if type(layer) is torch.nn.Linear and layer.weight.is_cpu and layer.weight.dtype == torch.float32:
            layer.__class__ = OneDnnLinear

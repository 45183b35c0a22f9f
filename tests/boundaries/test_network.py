import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from torchtex.boundaries.network import ORIENTATIONS, Network


def inputs(device):
    cues = [torch.rand(1, ORIENTATIONS, side, side, device=device) for side in (16, 8, 4)]
    return [torch.rand(1, 3, 32, 32, device=device), *cues]


def test_convolutions_on_a_gpu_are_single_precision_without_tf32():
    seen = set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            if "convolution" in str(operator):
                seen.add((operator, arguments[0].dtype, arguments[-1]))  # the last is `allow_tf32`
                return torch.conv2d(*arguments[:5])  # PyTorch 2.11 cannot fake that operator
            return operator(*arguments, **options or {})

    with FakeTensorMode(), torch.device("cuda"):
        network, maps = Network(1), inputs("cuda")
        with Watch():
            network(maps)
    assert seen == {(torch.ops.aten._convolution.default, torch.float32, False)}


def test_autocast_changes_nothing(device):
    network, maps = Network(1).to(device), inputs(device)
    for weights in network.parameters():
        weights.normal_(0, 0.1)
    with torch.autocast(device.type):
        logits = network(maps)
    assert torch.equal(logits, network(maps))

"""kornia's XFeat network, with keypoint selection that suits a CPU and a GPU alike."""

import torch
import torch.nn.functional as F
from kornia.feature.xfeat import BasicLayer, XFeatModel
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from wheresplat.arrays import Pixels
from wheresplat.batching import Batcher
from wheresplat.errors import InputError
from wheresplat.features.base import CELL, Features
from wheresplat.features.dense import interpolate

STRIDE = 32  # px, of the network's coarsest layer
MIN_PROBABILITY = 0.03


class XFeat:
    rotation_invariant = False

    def __init__(self, weights: dict[str, Tensor], device: torch.device) -> None:
        with torch.device("meta"):  # no random initialization, which would disturb the user's seed
            network = XFeatModel().eval()
        del network.fine_matcher
        try:
            network.load_state_dict(weights, assign=True)
            network.float()
        except RuntimeError as error:
            raise InputError("the weights are not those of XFeat") from error
        for module in network.modules():
            if isinstance(module, BasicLayer):
                convolution, norm, activation = module.layer
                module.layer = nn.Sequential(fuse_conv_bn_eval(convolution, norm), activation)  # type: ignore[type-var,arg-type]
        self._dtype = torch.bfloat16 if _has_fast_bfloat16(device) else torch.float32
        self._network = network.to(device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if device.type == "cuda":  # where a batch takes no more launches than one image
            self._network = Batcher(self._network)
        self._device = device
        self._window = torch.arange(-2, 3, device=device)

    @torch.no_grad()
    def __call__(self, grey: Pixels, count: int) -> Features:
        height, width = grey.shape
        cells, logits, reliability = self._run(grey)
        pixels, probability = self._peaks(logits)
        inside = (pixels[:, 0] < width - 2) & (pixels[:, 1] < height - 2) & (pixels.amin(1) > 2)
        scores = probability * reliability.flatten() * (inside & (probability > MIN_PROBABILITY))
        scores, best = scores.topk(min(count, len(scores)))
        pixels = pixels[best]
        rows = torch.column_stack([pixels, scores]).cpu().double().numpy()
        kept = int((rows[:, 2] > 0).sum())
        return Features(rows[:kept, :2], rows[:kept, 2], interpolate(cells, pixels[:kept]))

    @torch.no_grad()
    def dense(self, grey: Pixels) -> Tensor:
        return self._run(grey)[0][: -(-grey.shape[0] // CELL), : -(-grey.shape[1] // CELL)]

    def _run(self, grey: Pixels) -> tuple[Tensor, Tensor, Tensor]:
        """For each cell: its descriptor, its keypoint's logits, and its reliability."""
        height, width = grey.shape
        image = torch.from_numpy(grey).to(self._device).float()[None, None]
        image = F.pad(image, (0, -width % STRIDE, 0, -height % STRIDE), mode="replicate")
        outputs = self._network(image.to(self._dtype))  # which holds 8-bit values exactly
        dense, logits, reliability = (output.float() for output in outputs)
        return F.normalize(dense[0].permute(1, 2, 0), dim=2), logits, reliability

    def _peaks(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's best keypoint and its probability, which is 0 beside a stronger one."""
        _, _, rows, columns = logits.shape
        cells = logits[0].permute(1, 2, 0).softmax(2)[..., : CELL * CELL]
        probability, place = cells.flatten(0, 1).max(1)
        cell = torch.arange(len(place), device=self._device)
        x, y = cell % columns * CELL + place % CELL, cell // columns * CELL + place // CELL
        heat = cells.unflatten(2, (CELL, CELL)).transpose(1, 2).reshape(rows * CELL, -1)
        around = F.pad(heat, (2, 2, 2, 2)).unfold(0, 5, 1).unfold(1, 5, 1)[y, x]
        shift = torch.stack([around.sum(1), around.sum(2)], 1) @ self._window.float()
        pixels = torch.stack([x, y], 1) + 0.5 + shift / around.sum((1, 2))[:, None].clamp_min(1e-9)
        return pixels, probability * (probability >= around.amax((1, 2)))


def _has_fast_bfloat16(device: torch.device) -> bool:
    # Older torch does not say, and emulated bfloat16 is far slower than float32.
    features: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and bool(features.get("avx512_bf16"))

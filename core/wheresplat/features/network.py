"""kornia's XFeat network, folded for inference on the fastest runtime that the device has."""

from typing import Any, cast

import torch
import torch.nn.functional as F
from kornia.feature.xfeat import BasicLayer, XFeatModel
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from wheresplat.arrays import Pixels
from wheresplat.errors import InputError

STRIDE = 32  # px, of the network's coarsest layer


class Network:
    def __init__(self, weights: dict[str, Tensor], device: torch.device) -> None:
        with torch.device("meta"):  # no random initialization, which would disturb the user's seed
            model = XFeatModel().eval()
        del model.fine_matcher
        try:
            model.load_state_dict(weights, assign=True)
            model.float().requires_grad_(False)
        except RuntimeError as error:
            raise InputError("the weights are not those of XFeat") from error
        vectors = torch.backends.cpu.get_cpu_capability() if device.type == "cpu" else ""
        # Older torch does not say, and emulated bfloat16 is far slower than float32.
        features: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
        native = features.get("avx512_bf16")
        self._dtype = torch.bfloat16 if vectors == "AVX512" and native else torch.float32
        self._device, self.runtime = device, f"torch, {str(self._dtype).removeprefix('torch.')}"
        one_dnn = vectors in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()
        self.runtime += f", oneDNN on {vectors}" if one_dnn else ""
        for block in model.children():
            for name, part in block.named_children():
                if isinstance(part, BasicLayer | nn.Conv2d):
                    block.add_module(name, _Layer(part, device, self._dtype, one_dnn))
        self._model = model

    @torch.no_grad()
    def __call__(self, grey: Pixels | Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """As float32, for each of (rows, columns) cells: its descriptor, of any length; the
        probabilities of a keypoint at each of its pixels and at none; and its reliability."""
        height, width = grey.shape
        image = torch.as_tensor(grey, device=self._device).to(self._dtype)[None, None]  # exactly
        if width % STRIDE or height % STRIDE:
            image = F.pad(image, (0, -width % STRIDE, 0, -height % STRIDE), mode="replicate")
        cells, logits, reliability = (t[0].permute(1, 2, 0).float() for t in self._model(image))
        return cells, logits.softmax(2), reliability[..., 0]


class _Layer(nn.Module):
    """A convolution, with its normalization folded in and its ReLU."""

    def __init__(
        self, part: BasicLayer | nn.Conv2d, device: torch.device, dtype: torch.dtype, one_dnn: bool
    ) -> None:
        super().__init__()
        layer: Any = part
        self._rectifies, self._one_dnn = isinstance(part, BasicLayer), one_dnn
        layer = fuse_conv_bn_eval(*layer.layer[:2]) if self._rectifies else layer
        weight = layer.weight.data.to(device, dtype, memory_format=torch.channels_last)
        self._bias = layer.bias.data.to(device, dtype)
        self._shape = layer.padding, layer.stride, layer.dilation, layer.groups
        if one_dnn:  # which would otherwise lay the weights out anew for each call
            weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *self._shape)
        self._weight = weight

    def forward(self, image: Tensor) -> Tensor:
        if self._one_dnn:
            fused: Any = "relu" if self._rectifies else "none", [], ""
            convolve = torch.ops.mkldnn._convolution_pointwise.default
            return cast(Tensor, convolve(image, self._weight, self._bias, *self._shape, *fused))
        padding, stride, *rest = self._shape
        image = F.conv2d(image, self._weight, self._bias, stride, padding, *rest)
        return image.relu_() if self._rectifies else image

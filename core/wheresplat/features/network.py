"""kornia's XFeat network, folded for inference on the fastest runtime that the device has."""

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
        layers = [module for module in model.modules() if isinstance(module, BasicLayer)]
        for layer in layers:
            convolution, norm, activation = layer.layer
            layer.layer = nn.Sequential(fuse_conv_bn_eval(convolution, norm), activation)  # type: ignore[type-var,arg-type]
        vectors = torch.backends.cpu.get_cpu_capability() if device.type == "cpu" else ""
        # Older torch does not say, and emulated bfloat16 is far slower than float32.
        native = getattr(torch.cpu, "get_capabilities", dict)().get("avx512_bf16")
        self._dtype = torch.bfloat16 if vectors == "AVX512" and native else torch.float32
        self._model = model.to(device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device, self.runtime = device, f"torch, {str(self._dtype).removeprefix('torch.')}"
        if vectors in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available():
            self.runtime += f", oneDNN on {vectors}"
            for layer in layers:
                layer.layer = nn.Sequential(_OneDnnLayer(layer.layer[0]))  # type: ignore[arg-type]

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


class _OneDnnLayer(nn.Module):
    """A convolution and its ReLU as one call, on weights that are laid out for it once."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self._shape = layer.padding, layer.stride, layer.dilation, layer.groups
        self._weight = torch.ops.mkldnn._reorder_convolution_weight(layer.weight, *self._shape)
        self._bias = layer.bias

    def forward(self, image: Tensor) -> Tensor:
        arguments = self._weight, self._bias, *self._shape, "relu", [], ""
        result: Tensor = torch.ops.mkldnn._convolution_pointwise.default(image, *arguments)
        return result

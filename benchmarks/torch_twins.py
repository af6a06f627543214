"""HWCC-19 and the zero-bias autoencoder as a PyTorch user who wants speed would write them.

That is channels last, fused AdamW, and bfloat16 autocast where the hardware has it. With `muon`,
the kernels of convolutions follow Muon, as in our default recipe.
"""

import time
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BFLOAT16 = DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported()


def convolutions(channels: int, *specs: tuple[int, int]) -> nn.Sequential:
    stack = nn.Sequential()
    for filters, size in specs:
        conv = nn.Conv2d(channels, filters, size, padding="same", bias=False)
        stack.extend([conv, nn.BatchNorm2d(filters), nn.ReLU(inplace=True)])
        channels = filters
    return stack


class HWCC19(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            convolutions(3, (64, 3), (64, 1), (64, 3), (96, 1), (96, 1)),
            nn.MaxPool2d(2, 2),
            convolutions(96, (96, 3), (96, 1), (128, 1), (192, 3)),
            nn.MaxPool2d(3, 2),
        )
        self.transform = convolutions(192, *[(128, 1), (128, 3), (192, 3)] * 2)
        self.gate = nn.Conv2d(192, 192, 1)
        nn.init.constant_(self.gate.bias, 3)
        self.top = nn.Sequential(convolutions(384, (128, 2), (256, 1)), nn.MaxPool2d(3, 3))
        self.classifier = nn.Linear(256, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.stem(x / 64 - 2)
        log_g = F.logsigmoid(self.gate(x).float())
        x = torch.cat([self.transform(x) * -torch.expm1(log_g), x * torch.exp(0.1 * log_g)], 1)
        return self.classifier(self.top(x).mean((2, 3)))


class Muon(torch.optim.Optimizer):
    """PyTorch's own takes no convolutions, and works in bfloat16 even where that is emulated."""

    def __init__(self, kernels: Iterable[torch.Tensor], rate: float) -> None:
        super().__init__(kernels, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:
        rate = self.defaults["lr"]
        for kernel in self.param_groups[0]["params"]:
            if not (state := self.state[kernel]):
                state["momentum"] = torch.zeros_like(kernel)
            momentum = state["momentum"].mul_(0.9).add_(kernel.grad)
            stored = kernel.permute(0, 2, 3, 1)
            x = kernel.grad.add(momentum, alpha=0.9).permute(0, 2, 3, 1).flatten(1)
            tall = x.shape[0] > x.shape[1]
            x = (x.T if tall else x) / (x.norm() + 1e-7)
            x = x.bfloat16() if BFLOAT16 else x
            for _ in range(5):
                gram = x @ x.T
                factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
                x = torch.addmm(x, factor, x, beta=3.4445)
            step = (x.T if tall else x).reshape(stored.shape)
            stored.mul_(1 - 0.1 * rate).sub_(step, alpha=0.2 * rate * max(x.shape) ** 0.5)


def _epochs(
    loss: Callable[[torch.Tensor], torch.Tensor],
    parameters: Iterable[torch.Tensor],
    examples: int,
    epochs: int,
    batch_size: int,
    muon: bool = False,
) -> list[float]:
    torch.backends.cudnn.benchmark = True
    kernels, others = [], []
    for parameter in parameters:
        (kernels if muon and parameter.ndim > 2 else others).append(parameter)
    optimizers = [torch.optim.AdamW(others, 1e-3, fused=True)]
    optimizers += [Muon(kernels, 1e-3)] if kernels else []
    times = [time.perf_counter()]
    for _ in range(epochs):
        for rows in torch.randperm(examples, device=DEVICE).split(batch_size):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=BFLOAT16):
                value = loss(rows)
            value.backward()
            for optimizer in optimizers:
                optimizer.step()
                optimizer.zero_grad()
        value.item()
        times.append(time.perf_counter())
    return np.diff(times).tolist()


def highway_epochs(
    x: np.ndarray, y: np.ndarray, epochs: int, batch_size: int, muon: bool = False
) -> list[float]:
    """The seconds of each epoch."""
    model = HWCC19().to(DEVICE, memory_format=torch.channels_last)
    images, labels = torch.from_numpy(x).to(DEVICE), torch.from_numpy(y).to(DEVICE)

    def loss(rows: torch.Tensor) -> torch.Tensor:
        model.gate.weight.data.renorm_(2, 0, 3)
        logits = model(images[rows].permute(0, 3, 1, 2).float())
        return F.cross_entropy(logits, labels[rows], label_smoothing=0.1)

    return _epochs(loss, model.parameters(), len(x), epochs, batch_size, muon)


def autoencoder_epochs(x: np.ndarray, y: np.ndarray, epochs: int, batch_size: int) -> list[float]:
    """The seconds of each epoch, with 4000 units."""
    rows_in = torch.from_numpy(x).to(DEVICE)
    kernel = nn.Parameter(0.01 * rows_in[:4000].T.contiguous())
    bias = nn.Parameter(torch.zeros(x.shape[1], device=DEVICE))

    def loss(rows: torch.Tensor) -> torch.Tensor:
        clean = rows_in[rows]
        z = (clean * (torch.rand_like(clean) >= 0.2)) @ kernel
        code = z * ((z > 1) & (torch.rand_like(z) >= 0.5))
        return (code @ kernel.T + bias - clean).square().sum(1).mean()

    return _epochs(loss, [kernel, bias], len(x), epochs, batch_size)

"""DTensors, and curvature operators whose batches are spread over ranks."""

from pathlib import Path

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.nn import functional

import pto_tile
from cases import outputs
from pto_tile.curvature import GGNOperator, HessianOperator
from ranks import spawn
from support import assert_near, loss_inputs

ROWS, WIDTH, HEADS = (5, 3, 8), (8,), (5, 2, 3, 8)
# Each takes the labels, then tensors. Those of 5 rows are sharded.
CALLS = {
    "softmax": (lambda _, x: pto_tile.softmax(x), [ROWS]),
    "log_softmax": (lambda _, x: pto_tile.log_softmax(x), [ROWS]),
    "layer_norm": (lambda _, *x: pto_tile.layer_norm(*x), [ROWS, WIDTH, WIDTH]),
    "add_rms_norm": (lambda _, *x: pto_tile.add_rms_norm(*x), [ROWS, ROWS, WIDTH]),
    "swiglu": (lambda _, *x: pto_tile.swiglu(*x), [ROWS, ROWS]),
    "matmul": (lambda _, *x: pto_tile.matmul(*x), [(5, 8), (8, 4), (4,)]),
    "attention": (
        lambda _, q, k, v, b: pto_tile.attention(q, k, v, bias=b),
        [HEADS] * 3 + [(3, 3)],
    ),
    "mean": (lambda y, x: pto_tile.cross_entropy(x, y, shift=True, softcap=3), [ROWS]),
    "none": (lambda y, x: pto_tile.cross_entropy(x, y, reduction="none"), [ROWS]),
    "ce_hvp": (lambda y, *x: pto_tile.ce_hvp(*x, y, shift=True), [ROWS, ROWS]),
    "head": (lambda y, h, w: pto_tile.linear_cross_entropy(h, w, y, shift=True), [ROWS, (9, 8)]),
}


def two_orders(function, labels, x):
    y = outputs(function(labels, *x))
    slopes = torch.autograd.grad(sum(each.square().sum() for each in y), x, create_graph=True)
    return *y, *slopes, *torch.autograd.grad(sum(each.square().sum() for each in slopes), x)


def check_dtensors(_rank, device):
    mesh = init_device_mesh(device, (2,))

    def spread(x, axis):
        return distribute_tensor(x.detach(), mesh, [Shard(axis) if len(x) == 5 else Replicate()])

    labels = loss_inputs(ROWS)[2]
    for name, (function, shapes) in CALLS.items():
        x = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
        want = two_orders(function, labels, x)
        # The last axis cannot stay split, so DTensor moves it.
        for axis in (0, -1):
            parts = [spread(each, axis % each.ndim).requires_grad_() for each in x]
            got = two_orders(function, spread(labels, 0), parts)
            for mine, whole in zip(got, want, strict=True):
                torch.testing.assert_close(
                    mine.full_tensor(), whole, msg=lambda text, name=name: f"{name}: {text}"
                )
        with CommDebugMode() as traffic:
            function(spread(labels, 0), *(spread(each, 0) for each in x))
        assert not any("gather" in str(kind) for kind in traffic.get_comm_counts()), name


def test_row_sharded_tensors_match_whole_ones(tmp_path):
    spawn(2, "gloo", tmp_path, check_dtensors, "cpu")


def check_loaded(_rank, device):
    mesh = init_device_mesh(device, (2,))
    kernels = pto_tile.load(Path(__file__).with_name("kernels.cpp"))
    x, weight = (torch.randn(shape, dtype=torch.float64) for shape in [(5, 8), WIDTH])
    for function, whole, placements, stays_split in [
        (lambda _, *x: kernels.gate(*x)[::2], (x, weight), (Shard(0), Replicate()), True),
        (lambda _, x: kernels.ramp(x), (x,), (Shard(0),), False),
    ]:
        parts = [
            distribute_tensor(each.detach(), mesh, [placement]).requires_grad_()
            for each, placement in zip(whole, placements, strict=True)
        ]
        got = two_orders(function, None, parts)
        want = two_orders(function, None, [each.requires_grad_() for each in whole])
        torch.testing.assert_close([each.full_tensor() for each in got], list(want))
        assert got[0].placements[0].is_shard() == stays_split


def test_a_loaded_kernel_keeps_rows_split_if_it_treats_them_alike(tmp_path):
    spawn(2, "gloo", tmp_path, check_loaded, "cpu")


def check_curvature(rank, _device):
    model = nn.Sequential(nn.Linear(4, 5), nn.GELU(), nn.Linear(5, 3))
    batches = [(torch.randn(6, 4), torch.randint(3, (6,))) for _ in range(3)]
    v = torch.randn(43)
    for make in (
        lambda mine, **group: GGNOperator(
            model, mine, lambda m, b: m(b[0]), pto_tile.cross_entropy_loss_of_output(), **group
        ),
        lambda mine, **group: HessianOperator(
            model, mine, lambda m, b: functional.cross_entropy(m(b[0]), b[1]), **group
        ),
    ):
        for cut in (1, 0):
            mine = batches[:cut] if rank == 0 else batches[cut:]
            assert_near(make(mine, group=distributed.group.WORLD) @ v, make(batches) @ v)


def test_curvature_is_the_mean_over_all_ranks_batches(tmp_path):
    spawn(2, "gloo", tmp_path, check_curvature, "cpu")

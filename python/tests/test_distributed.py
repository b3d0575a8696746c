"""Ranks on loopback, each of which compares its share with what one process computes."""

import itertools

import pytest
import torch
from torch import distributed
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import pto_tile
from ranks import spawn
from support import assert_all_near, assert_near, loss_inputs, needs_gpu

ALL = slice(None)
SHAPE = (4, 5, 37)


def share(tensor, rows=ALL, columns=ALL):
    return tensor[rows][..., columns].clone()


def check_hvp(logits, u, labels, rows, columns, groups):
    for shift in (False, True):
        want = pto_tile.ce_hvp(logits.double(), u.double(), labels, shift=shift, backend="eager")
        mine = [share(logits, rows, columns), share(u, rows, columns), labels[rows]]
        tolerance = 1e-5 if logits.dtype == torch.float32 else 8e-3
        bound = tolerance * float(want.abs().max())
        for out in (None, mine[1]):
            got = pto_tile.ce_hvp(*mine, shift=shift, out=out, **groups)
            torch.testing.assert_close(got.double(), share(want, rows, columns), rtol=0, atol=bound)
        assert got is mine[1] and got._version == 1


def check_loss(logits, labels, rows, columns, groups, **options):
    whole, mine = logits.clone().requires_grad_(), share(logits, rows, columns).requires_grad_()
    want = pto_tile.cross_entropy(whole, labels, **options)
    got = pto_tile.cross_entropy(mine + 0, labels[rows], **options, **groups)
    upstream = torch.randn_like(want)
    own = rows if want.ndim else ...
    want.backward(upstream)
    got.backward(upstream[own])
    torch.testing.assert_close(got, want[own], rtol=1e-5, atol=1e-6, equal_nan=True)
    torch.testing.assert_close(mine.grad, share(whole.grad, rows, columns), rtol=1e-5, atol=1e-6)


def check_split(device, rows=ALL, columns=ALL, **groups):
    logits, u, labels = loss_inputs(SHAPE, device)
    check_hvp(logits, u, labels, rows, columns, groups)
    check_hvp(logits.bfloat16(), u.bfloat16(), labels, rows, columns, groups)
    for reduction, shift in itertools.product(["none", "mean", "sum"], [False, True]):
        check_loss(logits, labels, rows, columns, groups, reduction=reduction, shift=shift)
    check_loss(logits, labels, rows, columns, groups, label_smoothing=0.2, z_loss=0.01)
    options = {"z_loss": 0.01, "return_z_loss": True}
    mine = pto_tile.cross_entropy(share(logits, rows, columns), labels[rows], **options, **groups)
    assert_all_near(mine, pto_tile.cross_entropy(logits, labels, **options))
    check_loss(logits - 1e7, labels, rows, columns, groups, label_smoothing=0.2)
    check_loss(logits[:, 0], labels[:, 0], rows, columns, groups, inplace_backward=True)
    check_loss(logits, torch.full_like(labels, -100), rows, columns, groups)
    if "vocab_group" not in groups:
        weights = torch.rand(SHAPE[-1], device=device)
        check_loss(logits, labels, rows, columns, groups, class_weights=weights, softcap=2)

    # All that the first rank holds is masked, and ignored positions hold garbage.
    logits[..., :20] = -torch.inf
    labels = torch.where(labels < 0, labels, labels.clamp(min=20))
    check_loss(logits, labels, rows, columns, groups)
    check_hvp(logits, u, labels, rows, columns, groups)
    logits[labels < 0] = torch.nan
    check_loss(logits, labels, rows, columns, groups)


def check_only_row_numbers_cross(device, columns):
    logits, u, labels = loss_inputs(SHAPE, device)
    sent, all_gather = [], distributed.all_gather

    def counting(gathered, tensor, group):
        sent.append(tensor.numel())
        all_gather(gathered, tensor, group)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distributed, "all_gather", counting)
        mine = logits[..., columns], u[..., columns], labels
        pto_tile.ce_hvp(*mine, vocab_group=distributed.group.WORLD)
    assert sum(sent) == 3 * labels.numel() + 1


def check_a_bad_label_fails_every_rank(device, columns):
    logits, u, labels = loss_inputs(SHAPE, device)
    labels[1, 1] = SHAPE[-1]
    with pytest.raises(ValueError, match=r"label 37 .*\[0, 37\)"):
        mine = logits[..., columns], u[..., columns], labels
        pto_tile.ce_hvp(*mine, vocab_group=distributed.group.WORLD)
        pto_tile.synchronize()


def check_tangents_are_refused(logits, u, labels, groups):
    for function in (
        lambda x: pto_tile.ce_hvp(x, u, labels, **groups),
        lambda x: pto_tile.ce_hvp(logits, x, labels, **groups),
        lambda x: pto_tile.cross_entropy(x, labels, **groups),
    ):
        with forward_ad.dual_level(), pytest.raises(RuntimeError, match=r"forward.mode"):
            function(forward_ad.make_dual(logits, u))
        with pytest.raises(RuntimeError, match=r"forward.mode|functorch transforms"):
            torch.func.jvp(function, (logits,), (u,))


def check_pytorch_follows(logits, u, labels, groups, rows=ALL, columns=ALL):
    def both(logits, u, labels, **groups):
        product = pto_tile.ce_hvp(logits.detach(), u, labels, **groups)
        return product, pto_tile.cross_entropy(logits.tanh(), labels, **groups)

    def ours(logits, u):
        return both(logits, u, labels[rows], **groups)

    product, loss = both(logits.requires_grad_(), u, labels)
    want = share(product, rows, columns), loss
    slope = share(torch.autograd.grad(loss, logits)[0], rows, columns)
    x, v = share(logits.detach(), rows, columns), share(u, rows, columns)
    assert_all_near(ours(torch._neg_view(-x), torch._neg_view(-v)), want)
    for pre_dispatch in (False, True):
        assert_all_near(make_fx(ours, pre_dispatch=pre_dispatch)(v + 1, v + 2)(x, v), want)
    got = torch.compile(ours, backend="aot_eager")(x.requires_grad_(), v)
    assert_all_near((*got, *torch.autograd.grad(got[1], x)), (*want, slope))

    def in_place(x):
        return pto_tile.cross_entropy(x.tanh(), labels[rows], inplace_backward=True, **groups)

    assert_near(torch.autograd.grad(checkpoint(in_place, x, use_reentrant=False), x)[0], slope)


def check_numbers_must_fit(logits, u, labels, groups):
    with pytest.raises(ValueError, match=r"ignore_index is \d+, which does not fit int64"):
        pto_tile.ce_hvp(logits, u, labels, ignore_index=2**64 - 100, **groups)
    with pytest.raises(ValueError, match=r"z_loss is 1e\+39, which .* float32"):
        pto_tile.cross_entropy(logits, labels, z_loss=1e39, **groups)


def part(rank, cut):
    return slice(0, cut) if rank == 0 else slice(cut, None)


def two_ranks(rank, device):
    world = distributed.group.WORLD
    for cut in (18, 5, 0):
        check_split(device, columns=part(rank, cut), vocab_group=world)
    for cut in (2, 1, 0):
        check_split(device, rows=part(rank, cut), batch_group=world)
    for name, split in [("vocab_group", "columns"), ("batch_group", "rows")]:
        check_tangents_are_refused(*loss_inputs(SHAPE, device), {name: world})
        check_numbers_must_fit(*loss_inputs(SHAPE, device), {name: world})
        if device == "cpu":
            check_pytorch_follows(*loss_inputs(SHAPE), {name: world}, **{split: part(rank, 3)})
    check_only_row_numbers_cross(device, part(rank, 18))
    check_a_bad_label_fails_every_rank(device, part(rank, 18))


def mesh(rank, device):
    vocab_groups = [distributed.new_group(ranks) for ranks in ([0, 1], [2, 3])]
    batch_groups = [distributed.new_group(ranks) for ranks in ([0, 2], [1, 3])]
    row, column = divmod(rank, 2)
    groups = {"vocab_group": vocab_groups[row], "batch_group": batch_groups[column]}
    check_split(device, part(row, 1), part(column, 16), **groups)
    logits, u, labels = loss_inputs((4, 5))
    with pytest.raises(ValueError, match="a label from the next rank"):
        pto_tile.ce_hvp(logits, u, labels, shift=True, **groups)
    with pytest.raises(ValueError, match="a label from the next rank"):
        pto_tile.cross_entropy(logits, labels, shift=True, **groups)


def one_rank(_rank, device):
    check_split(device, vocab_group=distributed.group.WORLD, batch_group=distributed.group.WORLD)


def test_two_gloo_ranks_match_one_process(tmp_path, device):
    spawn(2, "gloo", tmp_path, two_ranks, device)


def test_vocabulary_and_batch_split_at_once(tmp_path):
    spawn(4, "gloo", tmp_path, mesh, "cpu")


@needs_gpu
def test_nccl_carries_the_same_exchange(tmp_path):
    spawn(1, "nccl", tmp_path, one_rank, "cuda")


def test_a_wrong_group_is_named():
    with pytest.raises(TypeError, match="vocab_group must be a process group"):
        pto_tile.ce_hvp(*loss_inputs((2, 5)), vocab_group=[0, 1])

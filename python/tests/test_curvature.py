"""Unchanged models under `fused`, and their exact curvature."""

import pytest
import torch
import transformers
from scipy.sparse.linalg import eigsh
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

import pto_tile
from pto_tile import _head
from pto_tile.curvature import GGNOperator, HessianOperator
from support import assert_within
from transforms import forward, reverse

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")

SIZES = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}
CONFIGS = {
    "gpt2": lambda: transformers.GPT2Config(
        vocab_size=50, n_embd=16, n_layer=2, n_head=2, n_positions=8
    ),
    "llama": lambda: transformers.LlamaConfig(vocab_size=50, num_key_value_heads=1, **SIZES),
    "bert": lambda: transformers.BertConfig(vocab_size=50, **SIZES),
    "vit": lambda: transformers.ViTConfig(image_size=8, patch_size=4, **SIZES),
}
CLASSES = {
    "gpt2": transformers.AutoModelForCausalLM,
    "llama": transformers.AutoModelForCausalLM,
    "bert": transformers.AutoModelForSequenceClassification,
    "vit": transformers.AutoModelForImageClassification,
}


def model_and_batch(name, device):
    model = CLASSES[name].from_config(CONFIGS[name]()).to(device).eval()
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    tokens = torch.randint(50, (3, 7), device=device)
    mask = (torch.arange(7, device=device) < torch.tensor([[7], [3], [5]], device=device)).long()
    batch = {"input_ids": tokens, "attention_mask": mask}
    if name == "vit":
        batch = {"pixel_values": torch.randn(3, 3, 8, 8, device=device)}
    is_causal = name in ("gpt2", "llama")
    batch["labels"] = tokens.masked_fill(mask == 0, -100) if is_causal else tokens[:, 0] % 2
    return model, batch, is_causal


def logits_of(model, batch):
    return model(**{name: x for name, x in batch.items() if name != "labels"}).logits


def own_loss(model, batch):
    return model(**batch).loss


def classifier_loss(logits, batch):
    return functional.cross_entropy(logits, batch["labels"])


def flat(tensors):
    return torch.cat([x.flatten() for x in tensors])


def by_autograd(model, batch, v, outputs, loss=None):
    """The Hessian product of `outputs`, or with `loss` the Gauss-Newton one, by reverse mode."""
    parameters = list(model.parameters())
    options = {"create_graph": True, "materialize_grads": True}
    with sdpa_kernel(SDPBackend.MATH):
        y = outputs(model, batch)
    probe = torch.ones_like(y, requires_grad=True)
    slope = flat(torch.autograd.grad(y, parameters, probe, **options)) @ v
    if loss is None:
        return flat(torch.autograd.grad(slope, parameters, materialize_grads=True))
    (u,) = torch.autograd.grad(slope, probe, retain_graph=True)
    curved = torch.autograd.functional.vhp(lambda y: loss(y, batch), y.detach(), u)[1]
    return flat(torch.autograd.grad(y, parameters, curved, materialize_grads=True))


@pytest.mark.parametrize("name", CONFIGS)
def test_products_are_exact(device, name, monkeypatch):
    monkeypatch.setattr(_head, "CHUNK_BYTES", 8 * 64 * 4)
    model, batch, is_causal = model_and_batch(name, device)
    loss = pto_tile.hf_lm_loss_of_output() if is_causal else classifier_loss
    rows = []
    if is_causal:
        linear = functional.linear
        monkeypatch.setattr(
            functional,
            "linear",
            lambda x, w, b: (rows.append((len(w), x.numel())), linear(x, w, b))[1],
        )
    operators = (
        GGNOperator(model, [batch], logits_of, loss),
        HessianOperator(model, [batch], own_loss),
    )
    v = torch.randn(operators[0].size, device=device)
    got = [operator @ v for operator in operators]
    assert all(count == 0 for width, count in rows if width == 50)
    assert_within(got[0], by_autograd(model, batch, v, logits_of, loss), 1e-4)
    assert_within(got[1], by_autograd(model, batch, v, own_loss), 1e-4)
    for operator, exact in zip(operators, got, strict=True):
        assert operator.report.replaced["scaled_dot_product_attention"] > 0
        assert not operator.report.declined
        with torch.autocast(device, torch.bfloat16):
            assert_within(operator @ v, exact, 0.1)


def test_logits_that_are_used_are_computed(device):
    model, batch, _ = model_and_batch("gpt2", device)
    loss = pto_tile.hf_lm_loss_of_output()

    def halved(model, batch):
        return logits_of(model, batch).div_(2)

    def penalised(model, batch):
        result = model(**batch)
        return result.loss + result.logits.square().sum()

    v = torch.randn(sum(x.numel() for x in model.parameters()), device=device)
    assert_within(
        GGNOperator(model, [batch], halved, loss) @ v,
        by_autograd(model, batch, v, halved, loss),
        1e-4,
    )
    assert_within(
        HessianOperator(model, [batch], penalised) @ v,
        by_autograd(model, batch, v, penalised),
        1e-4,
    )
    assert own_loss(model, batch).isfinite()


def small_problem():
    model = nn.Sequential(
        nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.GELU(), nn.Linear(4, 3)
    ).double()
    return model, [(torch.randn(6, 3).double(), torch.randint(3, (6,))) for _ in range(2)]


def test_a_training_model_gives_one_symmetric_matrix_and_is_left_alone():
    model, batches = small_problem()
    before = {name: x.clone() for name, x in model.state_dict().items()}
    operator = GGNOperator(
        model,
        batches,
        lambda model, batch: model(batch[0]),
        pto_tile.cross_entropy_loss_of_output(),
        param_filter=lambda name, _: name.endswith("weight"),
    )
    matrix = torch.stack([(torch.rand(1), operator(x))[1] for x in torch.eye(28).double()])
    torch.testing.assert_close(matrix, matrix.T)
    top = eigsh(operator.to_scipy(), k=2, return_eigenvectors=False)
    torch.testing.assert_close(torch.tensor(top), torch.linalg.eigvalsh(matrix)[-2:])
    torch.testing.assert_close(model.state_dict(), before)
    assert all(x.grad is None for x in model.parameters())
    assert not matrix.requires_grad


def test_batches_are_averaged_and_bad_arguments_named():
    model, batches = small_problem()
    model.eval()

    def hessian(batches, **options):
        return HessianOperator(
            model, batches, lambda m, b: functional.cross_entropy(m(b[0]), b[1]), **options
        )

    v = torch.randn(hessian(batches).size).double()
    torch.testing.assert_close(
        hessian(batches) @ v, (hessian(batches[:1]) @ v + hessian(batches[1:]) @ v) / 2
    )
    for error, words, call in [
        (TypeError, "not an iterator", lambda: hessian(iter(batches))),
        (ValueError, "no batches", lambda: hessian([]) @ v),
        (ValueError, "param_filter", lambda: hessian(batches, param_filter=lambda *_: False)),
        (ValueError, r"not \[3\]", lambda: hessian(batches) @ v[:3]),
        (
            TypeError,
            "one element",
            lambda: HessianOperator(model, batches, lambda m, b: m(b[0])) @ v,
        ),
    ]:
        with pytest.raises(error, match=words):
            call()


class Tangled(nn.Module):
    """Has one module under two names, a parameter in a list, padding, and PyTorch's own encoder."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(5, 4, padding_idx=0)
        self.twice = self.alias = nn.Linear(4, 4)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 6, dropout=0, batch_first=True)
        self.listed = [self.twice.bias]

    def forward(self, tokens):
        x = self.alias(self.twice(self.embedding(tokens)).tanh()) * self.listed[0]
        return checkpoint(self.encoder, x, use_reentrant=False)


def test_a_tangled_model_is_exact_and_left_whole():
    model, batch = Tangled().double(), torch.tensor([[0, 1, 2], [4, 0, 3]])
    before = list(model.parameters())
    v = torch.randn(sum(x.numel() for x in before)).double()

    def outputs(model, batch):
        return model(batch)

    def loss(y, _batch):
        return y.sin().sum()

    def whole(model, batch):
        return loss(model(batch), batch)

    got = GGNOperator(model, [batch], outputs, loss) @ v, HessianOperator(model, [batch], whole) @ v
    with sdpa_kernel(SDPBackend.MATH):
        assert_within(got[0], by_autograd(model, batch, v, outputs, loss), 1e-10)
        assert_within(got[1], by_autograd(model, batch, v, whole), 1e-10)
    assert all(x is y for x, y in zip(model.parameters(), before, strict=True))


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_recomputes_with_the_same_kernels(use_reentrant):
    def dropping(q):
        return functional.scaled_dot_product_attention(q, q, q, dropout_p=0.5)

    q, gradients = torch.randn(1, 2, 5, 8, requires_grad=True), []
    for function in (dropping, lambda q: checkpoint(dropping, q, use_reentrant=use_reentrant)):
        torch.manual_seed(1)
        with pto_tile.fused():
            loss = function(q).square().sum()
        q.grad = None
        loss.backward()
        gradients.append(q.grad)
    assert torch.equal(*gradients)


def test_results_are_contiguous_where_pytorchs_are():
    x = torch.randn(2, 5, 8).transpose(0, 1)
    with pto_tile.fused():
        assert functional.layer_norm(x, (8,)).is_contiguous()
        assert x.softmax(-1).is_contiguous()


CALLS = {
    "gelu": functional.gelu,
    "gelu ": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
    "softmax": lambda x: functional.softmax(x, dim=-1),
    "log_softmax": lambda x: x.log_softmax(1),
    "rms_norm": lambda x: functional.rms_norm(x, (5,)),
    "layer_norm": lambda x: functional.layer_norm(x, (5,), x[0], x[1]),
    "cross_entropy": lambda x: functional.cross_entropy(x, x.argmin(1), x[0].detach().abs()),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_replacement_agrees_with_pytorch(device, name):
    def ours(x):
        with report:
            return CALLS[name](x)

    report, x = pto_tile.fused(), torch.randn(4, 5, dtype=torch.float64, device=device)
    torch.testing.assert_close(reverse(reverse(ours))(x), reverse(reverse(CALLS[name]))(x))
    torch.testing.assert_close(forward(ours)(x), forward(CALLS[name])(x))
    assert report.replaced == {name.strip(): 2}


def test_the_report_says_why_a_call_stayed_pytorchs():
    x = torch.randn(4, 5)
    with pto_tile.fused() as report:
        found = x.softmax(0), x.softmax(1)
    torch.testing.assert_close(found, (x.softmax(0), x.softmax(1)))
    assert str(report).splitlines() == [
        "softmax: 1 as PyTorch's, since it is not over the last axis",
        "softmax: 1 as pto's",
    ]


def test_the_algorithms_of_hessian_eigenthings_run(device):
    peer = pytest.importorskip("hessian_eigenthings")
    model = nn.Sequential(nn.Linear(4, 5), nn.GELU(), nn.Linear(5, 3)).to(device)
    batches = [(torch.randn(9, 4, device=device), torch.randint(3, (9,), device=device))]
    for operator in (
        GGNOperator(
            model, batches, peer.supervised_forward, pto_tile.cross_entropy_loss_of_output()
        ),
        HessianOperator(model, batches, peer.supervised_loss(functional.cross_entropy)),
    ):
        matrix = torch.stack([operator @ v for v in torch.eye(operator.size, device=device)])
        largest = torch.linalg.eigvalsh(matrix)[-1]
        assert_within(
            peer.lanczos(operator, k=1, max_iter=20, which="LA", seed=0).eigenvalues[0],
            largest,
            1e-3,
        )
        assert peer.trace(operator, num_matvecs=90, seed=0).estimate == pytest.approx(
            float(matrix.trace()), rel=0.1
        )
        density = peer.spectral_density(operator, num_runs=1, lanczos_steps=20, seed=0)
        assert_within(density.raw_eigenvalues.nan_to_num().max(), largest, 1e-3)
